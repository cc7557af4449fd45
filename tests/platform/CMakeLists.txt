troupe_test(platform_test
  SOURCES machine/platform_test.cpp machine/rank_table_test.cpp os/log_test.cpp settings/secret_file_test.cpp
          text/printable_test.cpp
  LIBRARIES troupe_platform)

add_subdirectory(gateway_file)
add_subdirectory(kernels)
add_subdirectory(settings)
add_subdirectory(storage)
