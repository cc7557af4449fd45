add_library(troupe_hccl SHARED
  acl.cpp entry_points.cpp comm.cpp element_type.cpp event.cpp group.cpp memory.cpp operations.cpp primitives.cpp
  remote_memory.cpp resources.cpp settings.cpp stream.cpp unsupported.cpp)
add_library(Troupe::hccl ALIAS troupe_hccl)
troupe_warnings(troupe_hccl)
# clang-tidy looks for its settings beside the unity batch, which is in the build folder.
configure_file(.clang-tidy .clang-tidy COPYONLY)
target_include_directories(troupe_hccl PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(troupe_hccl PRIVATE troupe)

# `nodelete` keeps the library loaded, because a stream's thread may outlive the stream.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(troupe_hccl PRIVATE LINKER:--version-script=${exports},-z,nodelete,--no-undefined)
set_target_properties(troupe_hccl PROPERTIES EXPORT_NAME hccl INSTALL_RPATH $ORIGIN LINK_DEPENDS ${exports}
                                             SOVERSION ${abi_version})

# The headers have the same names as those of Huawei's CANN toolkit, so they stay off the default include path.
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/troupe-hccl)
install(TARGETS troupe_hccl EXPORT TroupeTargets INCLUDES DESTINATION ${headers})
install(DIRECTORY include/ DESTINATION ${headers} FILES_MATCHING PATTERN *.h)

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR}/troupe-hccl)
configure_file(troupe-hccl.pc.in troupe-hccl.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/troupe-hccl.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# troupe_hccl_program(NAME SOURCES...) makes a C99 program on those headers. The C++ compiler links it, so that it
# gets the runtime of any sanitizer that the library was built with.
function(troupe_hccl_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE Troupe::hccl Threads::Threads)
  troupe_warnings(${name})
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX)
endfunction()
