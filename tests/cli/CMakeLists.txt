include(./ScriptTests.cmake)

troupe_test(cli_test SOURCES cores_test.cpp workload_test.cpp LIBRARIES troupe_commands)
troupe_script_tests(run.sh VERSION=${PROJECT_VERSION})
troupe_script_tests(bench.sh)
troupe_script_tests(plan.sh)
