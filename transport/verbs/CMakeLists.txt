pkg_check_modules(verbs REQUIRED IMPORTED_TARGET GLOBAL libibverbs)

target_sources(troupe_transport PRIVATE address.cpp connector.cpp device.cpp queue_pair.cpp send_queue.cpp
                                        slots.cpp verbs_link.cpp)
target_link_libraries(troupe_transport PUBLIC PkgConfig::verbs)
