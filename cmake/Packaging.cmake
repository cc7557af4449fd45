# What `cmake --install` lays down. Every path in it but the systemd unit's is relative, so the tree can be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Troupe)
set(pkgconfig_dir ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# Once installed, the headers come from INCLUDES below, not from a target of this build.
get_target_property(build_links troupe INTERFACE_LINK_LIBRARIES)
set_property(TARGET troupe PROPERTY INTERFACE_LINK_LIBRARIES "$<BUILD_INTERFACE:${build_links}>")
target_compile_features(troupe PUBLIC cxx_std_20)
install(TARGETS troupe EXPORT TroupeTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/troupe TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/troupe)

set(programs troupe_cli troupe-halo troupe-histogram troupe-overlap troupe-pgzip troupe-sort troupe-train)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET ${programs} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS ${programs})

# The library's dependencies are all private, so the exported target is the whole package.
install(EXPORT TroupeTargets NAMESPACE Troupe:: FILE TroupeConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/TroupeConfigVersion.cmake COMPATIBILITY SameMinorVersion)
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
