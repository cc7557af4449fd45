add_library(troupe_test_support STATIC cases.cpp connections.cpp hosts.cpp message_cases.cpp processes.cpp ranks.cpp)
target_include_directories(troupe_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(troupe_test_support PUBLIC Troupe::troupe GTest::gtest Threads::Threads)
