enable_language(C)
troupe_hccl_program(hccl-sample main.c)
set_target_properties(hccl-sample PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
