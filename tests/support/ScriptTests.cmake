include_guard()

# troupe_script_tests(SCRIPT [VARIABLE=VALUE...]) makes a CTest test of each `test_NAME()` in a bash script.
function(troupe_script_tests script)
  cmake_path(GET script STEM suite)
  cmake_path(ABSOLUTE_PATH script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} functions REGEX "^test_[a-z0-9_]+\\(\\) {$")
  foreach(function ${functions})
    string(REGEX REPLACE "^test_([a-z0-9_]+).*" "\\1" case ${function})
    add_test(NAME ${suite}.${case} COMMAND bash ${script} ${case})
    set_tests_properties(${suite}.${case} PROPERTIES TIMEOUT 180 SKIP_RETURN_CODE 77 ENVIRONMENT "${ARGN}"
                         ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin)
  endforeach()
endfunction()
