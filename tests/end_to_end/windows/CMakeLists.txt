# These tests fork, so they are kept apart from tests that start threads in the test process.
troupe_test(stopped_test SOURCES stopped_test.cpp LIBRARIES troupe_test_support)
