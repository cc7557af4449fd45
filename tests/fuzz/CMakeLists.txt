# The targets are declared even without libFuzzer, so that clang-tidy checks them.
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL files.cpp handshake.cpp main.cpp messages.cpp packets.cpp
                                                state_folder.cpp stream.cpp)
target_link_libraries(fuzz_targets PUBLIC troupe_sim_disk troupe_transport)

if(TROUPE_SANITIZE STREQUAL address)
  add_executable(troupe_fuzz)
  target_link_libraries(troupe_fuzz PRIVATE fuzz_targets)
  target_link_options(troupe_fuzz PRIVATE -fsanitize=fuzzer)
endif()
