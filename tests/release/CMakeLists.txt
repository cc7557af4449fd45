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

add_executable(count_instructions ${PROJECT_SOURCE_DIR}/bench/instructions.cpp)
target_link_libraries(count_instructions PRIVATE Troupe::troupe)
string(REGEX MATCH "^[0-9]+" compiler_major ${CMAKE_CXX_COMPILER_VERSION})
set(build "${CMAKE_CXX_COMPILER_ID} ${compiler_major} ${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_BUILD_TYPE}")
troupe_script_tests(instructions.sh SOURCE=${PROJECT_SOURCE_DIR} PROGRAM=$<TARGET_FILE:count_instructions>
                    "BUILD=${build} batches=${TROUPE_BATCHES} flags=${CMAKE_CXX_FLAGS}")
