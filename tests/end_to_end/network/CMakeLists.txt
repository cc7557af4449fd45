find_package(nlohmann_json REQUIRED)

# These tests fork, so they are kept apart from tests that start threads in the test process.
troupe_test(network_test SOURCES distance_test.cpp links_test.cpp scale_test.cpp sharing_test.cpp traffic.cpp
            LIBRARIES troupe_test_support nlohmann_json::nlohmann_json)
target_compile_definitions(network_test PRIVATE TROUPE_PROGRAM="$<TARGET_FILE:troupe_cli>"
                                                SLOW_SWITCH="$<TARGET_FILE:slow_switch>")
add_dependencies(network_test slow_switch troupe_cli)
