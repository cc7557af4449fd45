# Compiler settings, and the function that declares one of the library's folders.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  else()
    # A project that names no build type still gets a fast library, and keeps its own flags.
    string(APPEND CMAKE_CXX_FLAGS " ${CMAKE_CXX_FLAGS_RELEASE}")
  endif()
endif()
option(TROUPE_WERROR "Treat warnings in Troupe's sources as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Sources are compiled in batches (unity builds), so that headers are parsed once for many files.
option(TROUPE_BATCHES "Compile each target's sources in batches" ON)
set(CMAKE_UNITY_BUILD ${TROUPE_BATCHES})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)
# In a batch, GCC takes every source for a header.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

# __FILE__ leaves out the path of the checkout, so that ccache can share objects between checkouts.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=>)

add_compile_options(-fstack-protector-strong -fno-plt)
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

function(troupe_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                                           $<$<BOOL:${TROUPE_WERROR}>:-Werror>)
endfunction()

# For code that only parses, prints or sets things up. Full optimisation would double its compile time.
function(troupe_optimise_lightly target)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
endfunction()

# troupe_layer(NAME SOURCES...) makes the static library troupe_NAME, whose headers are included as "NAME/x.hpp".
function(troupe_layer name)
  add_library(troupe_${name} STATIC ${ARGN})
  target_include_directories(troupe_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(troupe_${name} PUBLIC troupe_headers)
  troupe_warnings(troupe_${name})
endfunction()

# troupe_batch(TARGET NAME FOLDER... [EXCEPT PATH...]) adds every source under the folders to the target, as one
# translation unit. The compiler can inline between the files of a batch and not between batches, so the code of a
# fast path belongs in one. Files and folders that are named after EXCEPT are left out.
function(troupe_batch target name)
  cmake_parse_arguments(BATCH "" "" EXCEPT ${ARGN})
  list(TRANSFORM BATCH_UNPARSED_ARGUMENTS APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  foreach(path ${BATCH_EXCEPT})
    list(FILTER sources EXCLUDE REGEX "^${path}(/|$)")
  endforeach()
  target_sources(${target} PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${name})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()
