add_executable(sanitizer_canary EXCLUDE_FROM_ALL canary.cpp)
target_link_libraries(sanitizer_canary PRIVATE Threads::Threads)
