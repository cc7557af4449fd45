# What `cmake --install` lays down. Every path in it but the systemd unit's is relative, so the tree can be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Troupe)
set(pkgconfig_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Once installed, the headers come from INCLUDES below, not from a target of this build.
get_target_property(build_links troupe INTERFACE_LINK_LIBRARIES)
set_property(TARGET troupe PROPERTY INTERFACE_LINK_LIBRARIES "$<BUILD_INTERFACE:${build_links}>")
install(TARGETS troupe EXPORT TroupeTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/troupe TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/troupe)

set(programs troupe_cli)
if(PROJECT_IS_TOP_LEVEL)
  list(APPEND programs troupe-elastic troupe-halo troupe-histogram troupe-overlap troupe-pgzip troupe-poisson
       troupe-sort troupe-textstats troupe-train)
endif()
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET ${programs} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS ${programs})

# The library's dependencies are all private, so the exported target is the whole package.
install(EXPORT TroupeTargets NAMESPACE Troupe:: FILE TroupeConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/TroupeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/TroupeConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/troupe.pc.in ${PROJECT_BINARY_DIR}/troupe.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/troupe.pc DESTINATION ${pkgconfig_dir})

# systemd needs the program's absolute path, which `cmake --install --prefix` settles only when it runs.
set(unit ${PROJECT_SOURCE_DIR}/packaging/troupe-gateway@.service.in)
install(FILES ${unit} DESTINATION lib/systemd/system RENAME troupe-gateway@.service)
install(CODE "set(unit [[${unit}]])\nset(bindir [[${CMAKE_INSTALL_BINDIR}]])")
install(CODE [[
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
  cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY "${prefix}")
  string(REPLACE "%" "%%" bindir "${bindir}")
  configure_file("${unit}" "$ENV{DESTDIR}${prefix}/lib/systemd/system/troupe-gateway@.service" ESCAPE_QUOTES)
]])

# `cpack` makes one Debian package of it all.
if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME troupe)
  set(CPACK_PACKAGE_CONTACT "The Troupe developers")
  set(CPACK_PACKAGE_DESCRIPTION
      "The library and its headers, an MPI library, the HCCL C API, the troupe program, and examples.")
  # Through DESTDIR, so that the systemd unit names the program's place on the user's machine.
  set(CPACK_SET_DESTDIR ON)
  set(CPACK_INSTALL_PREFIX /usr)
  set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                  WORLD_READ WORLD_EXECUTE)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # CPack's own list would include libmpi, and then packages that were built for MPICH could depend on this one.
  set(control ${PROJECT_BINARY_DIR}/debian-control)
  set(dependency "${abi_version} ${CPACK_PACKAGE_NAME} (>= ${PROJECT_VERSION})")
  file(CONFIGURE OUTPUT ${control}/shlibs CONTENT "libtroupe ${dependency}\nlibtroupe_hccl ${dependency}\n")
  file(CONFIGURE OUTPUT ${control}/triggers CONTENT "activate-noawait ldconfig\n")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-providers)
  include(CPack)
endif()
