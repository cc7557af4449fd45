find_package(ZLIB REQUIRED)

foreach(example halo histogram overlap pgzip sort train)
  add_executable(troupe-${example} ${example}/main.cpp)
  set_target_properties(troupe-${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_link_libraries(troupe-${example} PRIVATE Troupe::troupe)
  troupe_warnings(troupe-${example})
endforeach()
target_link_libraries(troupe-pgzip PRIVATE ZLIB::ZLIB)
