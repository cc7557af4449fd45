# TROUPE_SANITIZE=address (with undefined behaviour) or thread instruments every target. The build is tuned for
# compile time, which outweighs the tests' own: no optimisation, line tables only, and precompiled headers.

set(TROUPE_SANITIZE "" CACHE STRING "Instrument with Clang's sanitizers: address or thread")
if(NOT TROUPE_SANITIZE)
  return()
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "TROUPE_SANITIZE needs Clang, not ${CMAKE_CXX_COMPILER_ID}")
elseif(TROUPE_SANITIZE STREQUAL address)
  # The vptr check opens a pipe, so it reports sound objects in the tests that run out of descriptors.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
elseif(TROUPE_SANITIZE STREQUAL thread)
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "TROUPE_SANITIZE is address or thread, not ${TROUPE_SANITIZE}")
endif()

# A precompiled header fits only code built like it, so programs get -fPIC too.
add_compile_options(${sanitizers} -gline-tables-only -fPIC)
add_link_options(${sanitizers})
# The sanitizers know no bounds inside a mapping, but a span does.
add_compile_definitions(_GLIBCXX_ASSERTIONS)

function(troupe_precompile name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${name}.cpp)
  list(TRANSFORM ARGN REPLACE ".+" "<\\0>")
  target_precompile_headers(${name} PRIVATE ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
endfunction()

function(troupe_build_quickly folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(sources ${target} SOURCES)
    if(NOT sources MATCHES "[.]cpp" OR target MATCHES "^precompiled_")
      continue()
    elseif(target STREQUAL troupe_kernels)
      # Calling the checks, instead of inlining them into every unrolled loop, saves a third of the compile time.
      target_compile_options(${target} PRIVATE -O1 -fsanitize-address-outline-instrumentation)
    elseif(TROUPE_SANITIZE STREQUAL address AND target MATCHES "^(troupe_storage|troupe_sim_disk|storage_test)$")
      # The storage tests replay a workload for every possible fault, which takes longer than optimising them.
      target_compile_options(${target} PRIVATE -O1)
    elseif(target STREQUAL troupe_test_support)
      # The serial reference would take most of the time. It copies and compares through calls that are checked.
      target_compile_options(${target} PRIVATE -O1 -fno-sanitize=all)
    else()
      target_compile_options(${target} PRIVATE -O0)
      if(folder MATCHES "^${PROJECT_SOURCE_DIR}/tests")
        target_precompile_headers(${target} REUSE_FROM precompiled_tests)
      else()
        target_precompile_headers(${target} REUSE_FROM precompiled_library)
      endif()
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(inner ${folders})
    troupe_build_quickly(${inner})
  endforeach()
endfunction()

function(troupe_finish_sanitized_build)
  set(common algorithm array atomic chrono condition_variable deque filesystem fstream functional map memory mutex
             optional set span string thread unordered_map utility variant vector)
  troupe_precompile(precompiled_library ${common} fmt/format.h)
  troupe_precompile(precompiled_tests ${common} future random gmock/gmock.h)
  target_compile_definitions(precompiled_library PRIVATE FMT_SHARED)
  troupe_build_quickly(${PROJECT_SOURCE_DIR})

  target_compile_definitions(troupe_kernels PUBLIC HWY_COMPILE_ONLY_STATIC)
  # The sanitizer's runtime is in the program.
  get_target_property(options troupe LINK_OPTIONS)
  string(REPLACE ",--no-undefined" "" options "${options}")
  set_target_properties(troupe PROPERTIES LINK_OPTIONS "${options}")
  if(TROUPE_SANITIZE STREQUAL address)
    # What guides the fuzzers, in the layers that read input.
    foreach(layer messages platform storage transport)
      target_compile_options(troupe_${layer} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
    endforeach()
  else()
    set_property(SOURCE ${PROJECT_SOURCE_DIR}/actors/runtime/caf_runtime.cpp TARGET_DIRECTORY troupe_actors APPEND
                 PROPERTY COMPILE_DEFINITIONS TROUPE_THREAD_SANITIZER)
  endif()
endfunction()
cmake_language(DEFER CALL troupe_finish_sanitized_build)
