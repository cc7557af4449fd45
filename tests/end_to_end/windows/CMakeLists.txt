# This forks, so its own process starts no thread.
troupe_test(stopped_test SOURCES stopped_test.cpp LIBRARIES troupe_test_support)
