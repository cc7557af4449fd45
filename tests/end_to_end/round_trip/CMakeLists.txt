add_executable(hash_reductions hash_reductions.cpp)
target_link_libraries(hash_reductions PRIVATE Troupe::troupe)
target_compile_options(hash_reductions PRIVATE -O1)
troupe_warnings(hash_reductions)
troupe_script_tests(same_bits.sh PROGRAM=$<TARGET_FILE:hash_reductions>
                    HOSTS=${PROJECT_SOURCE_DIR}/bench/network/hosts.sh SLOW_SWITCH=slow_switch)
