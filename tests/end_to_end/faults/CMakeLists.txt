troupe_test(mismatch_test SOURCES mismatch_test.cpp LIBRARIES troupe_test_support)
# These tests fork, so they are kept apart from tests that start threads in the test process.
troupe_test(faults_test SOURCES congestion_test.cpp death_test.cpp hosts_test.cpp joining_test.cpp
            launchers_test.cpp resources_test.cpp secrets_test.cpp LIBRARIES troupe_test_support)
troupe_test(encryption_test SOURCES encryption_test.cpp wiretap.cpp LIBRARIES troupe_test_support troupe_platform)
troupe_test(allocation_test SOURCES allocation_test.cpp LIBRARIES troupe_test_support)
troupe_test(lost_call_test SOURCES lost_call_test.cpp LIBRARIES troupe_test_support)
troupe_test(fork_test SOURCES fork_test.cpp LIBRARIES troupe_test_support troupe_platform troupe_transport)
troupe_test(sharing_test SOURCES sharing_test.cpp LIBRARIES troupe_test_support)
