troupe_test(stream_test SOURCES handshake_test.cpp keys_test.cpp stream_test.cpp
            LIBRARIES troupe_transport PkgConfig::openssl)
