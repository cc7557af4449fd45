enable_language(C)

add_library(hccl_test_support OBJECT support.c)
target_link_libraries(hccl_test_support PUBLIC Troupe::hccl)
target_compile_definitions(hccl_test_support PUBLIC _GNU_SOURCE RANK_TABLE="${CMAKE_CURRENT_SOURCE_DIR}/two_hosts.json")
troupe_warnings(hccl_test_support)

# Each CASE(name) in a program becomes a CTest test.
foreach(program arguments channels communicators events failure_modes operations runtime)
  troupe_hccl_program(hccl_${program}_test ${program}.c)
  target_link_libraries(hccl_${program}_test PRIVATE hccl_test_support)
  target_compile_options(hccl_${program}_test PRIVATE -O1)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${program}.c)
  file(READ ${program}.c source)
  string(REGEX MATCHALL "CASE\\([a-z_]+" cases "${source}")
  list(TRANSFORM cases REPLACE "CASE\\(" "")
  foreach(case ${cases})
    add_test(NAME hccl_${program}.${case} COMMAND hccl_${program}_test ${case})
    set_tests_properties(hccl_${program}.${case} PROPERTIES TIMEOUT 180)
  endforeach()
endforeach()

troupe_script_tests(install.sh BUILD_DIR=${PROJECT_BINARY_DIR} LIB=${CMAKE_INSTALL_LIBDIR} CMAKE=${CMAKE_COMMAND}
                    CC=${CMAKE_C_COMPILER} "CXXFLAGS=${CMAKE_CXX_FLAGS}" "GENERATOR=${CMAKE_GENERATOR}"
                    SAMPLE=${PROJECT_SOURCE_DIR}/examples/hccl/main.c)
