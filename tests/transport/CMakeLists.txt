troupe_test(link_test SOURCES link_test.cpp LIBRARIES troupe_transport)
