target_sources(troupe_transport PRIVATE blocks.cpp conversation.cpp doors.cpp publication.cpp)
