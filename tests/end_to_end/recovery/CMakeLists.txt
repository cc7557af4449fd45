# These tests fork, so they are kept apart from tests that start threads in the test process.
troupe_test(recovery_test SOURCES agree_test.cpp grow_test.cpp hangs_test.cpp health_test.cpp network_test.cpp
            partitions_test.cpp shrink_test.cpp LIBRARIES troupe_test_support)

add_executable(troupe_recovery_bench ${PROJECT_SOURCE_DIR}/bench/recovery.cpp)
target_link_libraries(troupe_recovery_bench PRIVATE Troupe::troupe)
troupe_warnings(troupe_recovery_bench)
add_test(NAME recovery.kills_name_the_victim COMMAND troupe_recovery_bench kills 8 15)
add_test(NAME recovery.many_ranks_start COMMAND troupe_recovery_bench starts 64 1)
add_test(NAME recovery.calls_leak_nothing COMMAND troupe_recovery_bench steady 2 25000)
set_tests_properties(recovery.kills_name_the_victim recovery.many_ranks_start recovery.calls_leak_nothing
                     PROPERTIES TIMEOUT 180 ENVIRONMENT TROUPE_TUNING=off)
