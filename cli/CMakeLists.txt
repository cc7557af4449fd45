find_package(CLI11 2 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)

troupe_layer(commands)
troupe_batch(troupe_commands commands . EXCEPT main.cpp bench check gateway job plan queue status)
troupe_batch(troupe_commands jobs job status)
troupe_batch(troupe_commands check check)
troupe_batch(troupe_commands planning bench plan)
troupe_batch(troupe_commands gateway gateway queue)
target_link_libraries(troupe_commands PUBLIC Troupe::troupe troupe_algorithms troupe_platform
                                      PRIVATE nlohmann_json::nlohmann_json)
# Where the installed program finds the MPI library.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(troupe_commands PRIVATE TROUPE_BIN_TO_LIB="${bin_to_lib}")

add_executable(troupe_cli main.cpp)
set_target_properties(troupe_cli PROPERTIES OUTPUT_NAME troupe RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
troupe_optimise_lightly(troupe_cli)
target_link_libraries(troupe_cli PRIVATE troupe_commands CLI11::CLI11)
troupe_warnings(troupe_cli)
