cmake_minimum_required(VERSION 3.25)

file(STRINGS include/troupe/version.hpp version_lines REGEX "^#define TROUPE_VERSION_")
string(REGEX MATCHALL "[0-9]+" version_parts "${version_lines}")
list(JOIN version_parts . version)
project(Troupe VERSION ${version} DESCRIPTION "Asynchronous collective communication through actors" LANGUAGES CXX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/troupe/version.hpp)
# In the soname. It goes up when programs must be compiled again, as when a struct of options gains a field.
# It also names the libraries' files, so that installing them never replaces those of an earlier soname.
set(abi_version 2)

list(PREPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(BuildOptions)
include(Sanitize)

add_subdirectory(include)
# In dependency order: a folder may link only to those before it.
foreach(folder messages platform fsm algorithms transport actors api cli)
  add_subdirectory(${folder})
endforeach()
# pip sets SKBUILD, and wants a wheel's contents in place of the usual installation.
if(SKBUILD)
  add_subdirectory(api/python)
else()
  if(PROJECT_IS_TOP_LEVEL)
    add_subdirectory(examples)
  endif()
  include(Packaging)
endif()

# Inside another project, BUILD_TESTING is that project's to declare.
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
  if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
  endif()
endif()
