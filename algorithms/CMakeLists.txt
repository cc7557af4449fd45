troupe_layer(algorithms plan.cpp registry.cpp schedule.cpp dissemination.cpp mesh_one_shot.cpp mesh_two_shot.cpp
             ring.cpp)
target_link_libraries(troupe_algorithms PUBLIC troupe_messages troupe_platform)
