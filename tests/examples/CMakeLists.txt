include(../cli/ScriptTests.cmake)

troupe_script_tests(sort.sh TEXT=${PROJECT_SOURCE_DIR}/LICENSE)
troupe_script_tests(train.sh TEXT=${PROJECT_SOURCE_DIR}/LICENSE)
troupe_script_tests(windows.sh)
troupe_script_tests(pgzip.sh TEXT=${PROJECT_SOURCE_DIR}/LICENSE)
troupe_script_tests(histogram.sh TEXT=${PROJECT_SOURCE_DIR}/LICENSE)
