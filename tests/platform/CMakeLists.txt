troupe_test(platform_test SOURCES log_test.cpp platform_test.cpp printable_test.cpp rank_table_test.cpp secret_file_test.cpp
            LIBRARIES troupe_platform)

add_subdirectory(gateway_file)
add_subdirectory(kernels)
add_subdirectory(settings)
add_subdirectory(storage)
