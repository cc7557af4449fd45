# Nothing refers to these tests, so a static library would lose them. Link this object library directly.
add_library(troupe_link_suite OBJECT link_suite.cpp)
target_compile_options(troupe_link_suite PRIVATE -O1)
target_include_directories(troupe_link_suite PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(troupe_link_suite PUBLIC troupe_transport GTest::gtest)

troupe_test(link_test SOURCES buffer_exchange_test.cpp link_test.cpp LIBRARIES troupe_link_suite)
troupe_test(job_costs_test SOURCES job_costs_test.cpp LIBRARIES troupe_transport troupe_algorithms)

add_subdirectory(connection)
add_subdirectory(example)

troupe_test(paths_test SOURCES sockets/paths_test.cpp LIBRARIES troupe_transport)
troupe_test(interfaces_test SOURCES sockets/interfaces_test.cpp LIBRARIES troupe_test_support troupe_transport)
add_subdirectory(mmio)
add_subdirectory(sockets)
add_subdirectory(verbs)
