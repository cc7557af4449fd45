troupe_test(fsm_test SOURCES tables_test.cpp LIBRARIES troupe_fsm)
target_compile_definitions(fsm_test PRIVATE DIAGRAMS_PAGE="${PROJECT_SOURCE_DIR}/docs/state-machines.md")
