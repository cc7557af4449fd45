troupe_test(connection_test SOURCES connection_test.cpp failover_test.cpp supervisor_test.cpp window_test.cpp
            LIBRARIES troupe_transport)
