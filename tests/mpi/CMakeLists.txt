enable_language(C)

# check.h says how to write a test. The C++ compiler links the program, so that it gets a sanitizer's runtime.
file(GLOB suites CONFIGURE_DEPENDS *_test.c)
add_executable(mpi_test check.c ${suites})
target_link_libraries(mpi_test PRIVATE troupe_mpi Threads::Threads m)
target_compile_options(mpi_test PRIVATE -O0)
target_compile_definitions(mpi_test PRIVATE _GNU_SOURCE)
troupe_warnings(mpi_test)
set_target_properties(mpi_test PROPERTIES C_STANDARD 11 LINKER_LANGUAGE CXX UNITY_BUILD OFF)

if(TROUPE_SANITIZE)
  set(launcher ${CMAKE_CURRENT_SOURCE_DIR}/ranks.sh)
else()
  set(launcher $<TARGET_FILE:troupe_cli> run --no-bind -n)
endif()
foreach(path ${suites})
  string(REGEX REPLACE "^.*/(.*)_test[.]c$" "\\1" suite ${path})
  foreach(ranks 1 2 3)
    add_test(NAME mpi.${suite}.${ranks} COMMAND ${launcher} ${ranks} $<TARGET_FILE:mpi_test> ${suite})
    set_tests_properties(mpi.${suite}.${ranks} PROPERTIES TIMEOUT ${test_timeout} LABELS mpi_test
                         ENVIRONMENT "TROUPE_TUNING=off;XDG_CONFIG_HOME=${PROJECT_BINARY_DIR}/config")
  endforeach()
endforeach()

if(TROUPE_SANITIZE)
  return()
endif()
add_executable(mpi_faults programs/faults.c)
target_link_libraries(mpi_faults PRIVATE troupe_mpi)
troupe_warnings(mpi_faults)
# clang-tidy looks for its settings beside the file that is compiled, and a batch would be in the build folder.
set_target_properties(mpi_faults PROPERTIES UNITY_BUILD OFF)
troupe_script_tests(mpi_faults.sh FAULTS=$<TARGET_FILE:mpi_faults>)

set(facts CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} LIBRARY=$<TARGET_FILE:troupe_mpi>
          HEADER_FOLDER=${PROJECT_SOURCE_DIR}/api/mpi/include GENERATED_FOLDER=${PROJECT_BINARY_DIR}/api/mpi/include
          TOOLS=${PROJECT_BINARY_DIR}/tools)
troupe_script_tests(mpi_interface.sh ${facts})
troupe_script_tests(mpi_loading.sh ${facts})
