target_sources(troupe_transport PRIVATE
  blocks.cpp conversation.cpp descriptor_reserve.cpp discovery.cpp listeners.cpp publication.cpp trust.cpp)
