target_sources(troupe_transport PRIVATE
  desk.cpp layout.cpp meeting.cpp mmio_link.cpp mmio_network.cpp pulse.cpp region.cpp trunk.cpp wire.cpp)
