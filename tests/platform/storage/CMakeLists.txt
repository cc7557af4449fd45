troupe_test(storage_test OPTIMISED
            SOURCES crash_test.cpp damage_test.cpp real_folder_test.cpp released_test.cpp serial_set_test.cpp
                    space_test.cpp
            LIBRARIES troupe_sim_disk)
target_compile_definitions(storage_test PRIVATE RELEASED="${PROJECT_SOURCE_DIR}/tests/release/released")
