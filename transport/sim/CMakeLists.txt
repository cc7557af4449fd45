# Not part of libtroupe. In a program that links it, every call of std::chrono::steady_clock::now reads the
# simulation's time, Asio's timers follow that time, and random_digest follows the seed, so the library needs
# no switch of its own.
troupe_layer(sim pipe.cpp rdma_host.cpp sim_link.cpp sim_network.cpp sim_queue_pair.cpp sim_streams.cpp
                 sim_supervisor.cpp simulator.cpp socket_payloads.cpp)
set_target_properties(troupe_sim PROPERTIES EXCLUDE_FROM_ALL ON)
target_link_libraries(troupe_sim PUBLIC troupe_sim_disk troupe_transport)
target_link_options(troupe_sim INTERFACE LINKER:--wrap=_ZNSt6chrono3_V212steady_clock3nowEv
                                         LINKER:--wrap=_ZN6troupe13random_digestEv LINKER:--wrap=timerfd_create)

# A library of its own, for tests of the log that keep the real clock.
troupe_layer(sim_disk sim_disk.cpp)
set_target_properties(troupe_sim_disk PROPERTIES EXCLUDE_FROM_ALL ON)
target_link_libraries(troupe_sim_disk PUBLIC troupe_storage)
