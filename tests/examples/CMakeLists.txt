troupe_script_tests(sort.sh TEXT=${PROJECT_SOURCE_DIR}/LICENSE)
troupe_script_tests(train.sh TEXT=${PROJECT_SOURCE_DIR}/LICENSE)
troupe_script_tests(elastic.sh TEXT=${PROJECT_SOURCE_DIR}/LICENSE)
troupe_script_tests(windows.sh)
troupe_script_tests(pgzip.sh TEXT=${PROJECT_SOURCE_DIR}/LICENSE)
troupe_script_tests(histogram.sh TEXT=${PROJECT_SOURCE_DIR}/LICENSE)

set_target_properties(troupe_tutorial_programs PROPERTIES EXCLUDE_FROM_ALL FALSE)
troupe_script_tests(tutorial.sh SOURCE=${PROJECT_SOURCE_DIR} PROGRAMS=${PROJECT_BINARY_DIR}/examples/tutorial)
