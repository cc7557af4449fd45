troupe_test(roster_test SOURCES roster_test.cpp LIBRARIES troupe_transport)

add_executable(round_trip_rank round_trip_rank.cpp)
target_link_libraries(round_trip_rank PRIVATE troupe_actors)
troupe_script_tests(round_trip.sh HOSTS=${PROJECT_SOURCE_DIR}/bench/network/hosts.sh SLOW_SWITCH=slow_switch
                    RANK_PROGRAM=$<TARGET_FILE:round_trip_rank>)
