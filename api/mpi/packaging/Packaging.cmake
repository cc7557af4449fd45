# The MPI library's file names, and what is installed with it. The library and its headers have the same names as
# MPICH's, so they go into folders of their own, where they hide no other MPI.
set(build_folder ${PROJECT_BINARY_DIR}/lib/troupe-mpi)
set(libraries ${CMAKE_INSTALL_LIBDIR}/troupe-mpi)
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/troupe-mpi)

set_target_properties(troupe_mpi PROPERTIES OUTPUT_NAME mpi SOVERSION 12 EXPORT_NAME mpi
                                            LIBRARY_OUTPUT_DIRECTORY ${build_folder} INSTALL_RPATH $ORIGIN/..)
# An RPATH, unlike a RUNPATH, leaves the program's own in force. So conda's Python gets conda's libstdc++, which
# its other packages need, even if mpi4py is imported first.
target_link_options(troupe_mpi PRIVATE LINKER:--disable-new-dtags)

if(TROUPE_SANITIZE)
  # The sanitizer's runtime is in the program.
  get_target_property(options troupe_mpi LINK_OPTIONS)
  string(REPLACE ",--no-undefined" "" options "${options}")
  set_target_properties(troupe_mpi PROPERTIES LINK_OPTIONS "${options}")
  return()
endif()

add_library(troupe_mpi_redirect MODULE ${CMAKE_CURRENT_LIST_DIR}/redirect.cpp)
troupe_warnings(troupe_mpi_redirect)
target_compile_options(troupe_mpi_redirect PRIVATE -fno-exceptions)
target_link_options(troupe_mpi_redirect PRIVATE LINKER:--as-needed,--no-undefined)
target_link_libraries(troupe_mpi_redirect PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(troupe_mpi_redirect PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${build_folder})
add_dependencies(troupe_mpi troupe_mpi_redirect)

# Debian's name for MPICH's library.
file(MAKE_DIRECTORY ${build_folder})
file(CREATE_LINK libmpi.so.12 ${build_folder}/libmpich.so.12 SYMBOLIC)

install(TARGETS troupe_mpi EXPORT TroupeTargets LIBRARY DESTINATION ${libraries} INCLUDES DESTINATION ${headers})
install(TARGETS troupe_mpi_redirect LIBRARY DESTINATION ${libraries})
install(FILES ${build_folder}/libmpich.so.12 DESTINATION ${libraries})
install(FILES include/mpi.h ${CMAKE_CURRENT_BINARY_DIR}/include/mpi_functions.h DESTINATION ${headers})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR}/troupe-mpi)
configure_file(${CMAKE_CURRENT_LIST_DIR}/troupe-mpi.pc.in troupe-mpi.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/troupe-mpi.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

function(troupe_mpi_wrapper name compiler compiler_variable)
  file(RELATIVE_PATH bin_to_headers ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR}/troupe-mpi)
  file(RELATIVE_PATH bin_to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/troupe-mpi)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/wrapper.sh.in ${name} @ONLY)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/${name} TYPE BIN)
endfunction()
troupe_mpi_wrapper(troupe-mpicc cc MPICH_CC)
troupe_mpi_wrapper(troupe-mpicxx c++ MPICH_CXX)
