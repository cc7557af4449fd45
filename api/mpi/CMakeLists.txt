include(EntryPoints.cmake)

add_library(troupe_mpi SHARED)
add_library(Troupe::mpi ALIAS troupe_mpi)
troupe_warnings(troupe_mpi)
target_include_directories(troupe_mpi
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
find_package(fmt REQUIRED)
target_link_libraries(troupe_mpi PRIVATE troupe fmt::fmt)
target_compile_options(troupe_mpi PRIVATE -O2)
# clang-tidy looks for its settings beside each file, and some files are in the build folder.
configure_file(.clang-tidy .clang-tidy COPYONLY)
configure_file(include/.clang-tidy include/.clang-tidy COPYONLY)

# Compiles folders together with their entry points, so that the compiler can inline the one into the other.
function(troupe_mpi_batch name)
  troupe_batch(troupe_mpi ${name} ${ARGN})
  foreach(folder ${ARGN})
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/functions.txt)
      troupe_mpi_generate(${folder})
      target_sources(troupe_mpi PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${folder}/entry_points.cpp)
      set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${folder}/entry_points.cpp PROPERTIES UNITY_GROUP ${name})
    endif()
  endforeach()
  return(PROPAGATE prototypes)
endfunction()

set(prototypes "")
troupe_mpi_batch(transfers point_to_point requests collectives operators)
troupe_mpi_batch(datatypes datatypes)
troupe_mpi_batch(runtime support environment errors communicators)
troupe_mpi_batch(objects groups topologies attributes info unsupported)
file(CONFIGURE OUTPUT include/mpi_functions.h @ONLY CONTENT "/* Include mpi.h, and not this file. */\n@prototypes@")

# `nodelete` keeps the library loaded, because the program's operators and handles may outlive a `dlclose`.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(troupe_mpi PRIVATE LINKER:--version-script=${exports},-z,nodelete,--no-undefined)
set_property(TARGET troupe_mpi PROPERTY LINK_DEPENDS ${exports})

include(packaging/Packaging.cmake)
