add_executable(sanitizer_canary EXCLUDE_FROM_ALL canary.cpp)
target_link_libraries(sanitizer_canary PRIVATE Threads::Threads)

if(TROUPE_SANITIZE STREQUAL address)
  set(programs api_test solver_calls_test faults_test mismatch_test recovery_test stopped_test link_test gateway_test gateway_faults_test
               gateway_service_test gateway_remote_test
               connection_test stream_test mmio_link_test storage_test gpu_test mpi_test)
  set(fuzzer troupe_fuzz)
elseif(TROUPE_SANITIZE STREQUAL thread)
  set(programs api_test solver_calls_test gateway_test sharing_test gpu_test mpi_test)
else()
  return()
endif()
add_custom_target(sanitized_tests)
add_dependencies(sanitized_tests sanitizer_canary ${programs} ${fuzzer})
list(JOIN programs "\n" lines)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/programs.txt "${lines}\n")
