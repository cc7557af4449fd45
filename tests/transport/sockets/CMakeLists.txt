troupe_test(stream_test SOURCES stream_test.cpp LIBRARIES troupe_transport)
