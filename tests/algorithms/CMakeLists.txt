troupe_test(algorithms_test OPTIMISED SOURCES family_test.cpp fifo_cache_test.cpp overlap_test.cpp round_trip_test.cpp selectors_test.cpp
                                    verifier_test.cpp LIBRARIES troupe_verifier)
