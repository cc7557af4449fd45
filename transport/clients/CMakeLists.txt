target_sources(troupe_transport PRIVATE blocks.cpp conversation.cpp listeners.cpp publication.cpp)
