troupe_test(port_choice_test SOURCES host_tables.cpp pair_planner_test.cpp port_choice_test.cpp LIBRARIES troupe_transport)

# These need the guest's devices, so only verbs.sh runs them.
function(troupe_guest_program name library)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -O1)
  target_link_libraries(${name} PRIVATE ${library} GTest::gmock GTest::gtest_main)
endfunction()

troupe_guest_program(verbs_link_test troupe_link_suite verbs_link_test.cpp)
troupe_guest_program(verbs_job_test troupe_test_support verbs_collectives_test.cpp verbs_fabric_test.cpp verbs_job_test.cpp)
target_compile_definitions(verbs_job_test PRIVATE TROUPE_PROGRAM="$<TARGET_FILE:troupe_cli>")
add_dependencies(verbs_job_test troupe_cli)

troupe_script_tests(verbs.sh TESTS=${PROJECT_BINARY_DIR}/tests)
# A guest has two processors, and emulation is slow.
get_property(guests DIRECTORY PROPERTY TESTS)
set_tests_properties(${guests} PROPERTIES TIMEOUT 1200 PROCESSORS 2 LABELS guest)
# CTest starts costly tests first, so that the run does not end with one long test on its own.
set_tests_properties(${guests} PROPERTIES COST 100)

add_test(NAME RdmaLinks.WorkWithoutAQueuePair COMMAND verbs_link_test --gtest_filter=-*/verbs)
