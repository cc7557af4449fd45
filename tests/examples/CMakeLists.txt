include(../cli/ScriptTests.cmake)

troupe_script_tests(sort.sh TEXT=${PROJECT_SOURCE_DIR}/LICENSE)
troupe_script_tests(train.sh TEXT=${PROJECT_SOURCE_DIR}/LICENSE)
troupe_script_tests(windows.sh)
