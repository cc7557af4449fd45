add_executable(player player.cpp)
target_link_libraries(player PRIVATE Troupe::troupe)
troupe_warnings(player)

foreach(script deadlocks.sh jobs.sh record.sh trace.sh)
  troupe_script_tests(${script} PLAYER=$<TARGET_FILE:player>)
endforeach()

troupe_test(deadlock_detector_test SOURCES deadlock_detector_test.cpp LIBRARIES troupe_actors)
troupe_test(deadlock_hosts_test SOURCES deadlock_hosts_test.cpp LIBRARIES troupe_test_support)
