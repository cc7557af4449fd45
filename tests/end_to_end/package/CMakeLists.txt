set(facts BUILD_DIR=${PROJECT_BINARY_DIR} LIB=${CMAKE_INSTALL_LIBDIR} CMAKE=${CMAKE_COMMAND} VERSION=${PROJECT_VERSION}
          CXX=${CMAKE_CXX_COMPILER} "CXXFLAGS=${CMAKE_CXX_FLAGS}" "GENERATOR=${CMAKE_GENERATOR}"
          SOURCE=${PROJECT_SOURCE_DIR} TEXT=${PROJECT_SOURCE_DIR}/LICENSE)
troupe_script_tests(install.sh ${facts})
troupe_script_tests(mpi_install.sh ${facts})
troupe_script_tests(two_hosts.sh ${facts})

# This target is never built. It exists so that clang-tidy checks the consumer project's source.
add_library(package_consumer OBJECT EXCLUDE_FROM_ALL consumer/main.cpp)
target_link_libraries(package_consumer PRIVATE Troupe::troupe)
