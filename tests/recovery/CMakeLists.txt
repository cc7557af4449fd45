# These fork, so their own process starts no thread.
troupe_test(recovery_test SOURCES health_test.cpp shrink_test.cpp LIBRARIES troupe_test_support)
