find_package(nlohmann_json REQUIRED)
troupe_test(release_test SOURCES protocol_test.cpp stored_test.cpp
            LIBRARIES troupe_test_support troupe_transport nlohmann_json::nlohmann_json)
target_compile_definitions(release_test PRIVATE RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/released"
                                                PROTOCOL_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

troupe_script_tests(surface.sh SOURCE=${PROJECT_SOURCE_DIR} LIBRARY=$<TARGET_FILE:troupe>
                    HCCL_LIBRARY=$<TARGET_FILE:troupe_hccl>)
troupe_script_tests(layers.sh SOURCE=${PROJECT_SOURCE_DIR})
troupe_script_tests(docs.sh SOURCE=${PROJECT_SOURCE_DIR})
troupe_script_tests(gateways.sh SOURCE=${PROJECT_SOURCE_DIR})
