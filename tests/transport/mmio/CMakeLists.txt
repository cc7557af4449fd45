troupe_test(mmio_link_test SOURCES control_block_test.cpp link_test.cpp region_test.cpp ring_pair_test.cpp
            LIBRARIES troupe_link_suite)
# These tests fork, so they are kept apart from tests that start threads in the test process.
troupe_test(mmio_job_test SOURCES faults_test.cpp jobs_test.cpp joining_test.cpp LIBRARIES troupe_test_support)

add_executable(mmio_rank rank.cpp)
target_link_libraries(mmio_rank PRIVATE troupe_test_support)
troupe_script_tests(mmio.sh RANK_PROGRAM=$<TARGET_FILE:mmio_rank> API_TEST=$<TARGET_FILE:api_test>)
