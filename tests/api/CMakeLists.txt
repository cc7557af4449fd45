troupe_test(api_test OPTIMISED SOURCES call_batcher_test.cpp collectives_test.cpp communicator_test.cpp futures_test.cpp
                             messages_test.cpp one_sided_test.cpp overlap_test.cpp tiles_test.cpp topology_test.cpp
                             windows_test.cpp operators_test.cpp
            LIBRARIES troupe_test_support)
troupe_test(solver_calls_test OPTIMISED SOURCES buffers_test.cpp matching_test.cpp message_options_test.cpp
                                       prepared_test.cpp subgroup_test.cpp threads_test.cpp when_any_test.cpp
            LIBRARIES troupe_test_support)

add_subdirectory(gateway)
add_subdirectory(gpu)
add_subdirectory(hccl)
