troupe_test(gpu_test OPTIMISED SOURCES collectives_test.cpp failures_test.cpp messages_test.cpp support.cpp
            LIBRARIES troupe_test_support ${CMAKE_DL_LIBS})

add_library(simulated_cuda SHARED simulated_driver.cpp)
target_include_directories(simulated_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(simulated_cuda PRIVATE -O1 -ffp-contract=off -fno-strict-aliasing)
# As with the real driver, callers declare its opaque handles with types of their own.
target_compile_options(simulated_cuda PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
target_link_libraries(simulated_cuda PRIVATE Troupe::troupe Threads::Threads)
set(simulated_folder ${CMAKE_CURRENT_BINARY_DIR}/simulated)
set_target_properties(simulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${simulated_folder})
target_compile_definitions(gpu_test PRIVATE SIMULATED_DRIVER="$<TARGET_FILE:simulated_cuda>")
add_dependencies(gpu_test simulated_cuda)

# Each test runs a second time with the simulated driver, which needs no GPU.
gtest_discover_tests(gpu_test TEST_PREFIX simulated. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                     EXTRA_ARGS --simulated PROPERTIES TIMEOUT ${test_timeout} LABELS gpu_test ENVIRONMENT TROUPE_TUNING=off)
