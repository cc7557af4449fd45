cmake_minimum_required(VERSION 3.25)
project(Troupe VERSION 0.1.0 DESCRIPTION "Asynchronous collective communication through actors" LANGUAGES CXX)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(BuildOptions)

add_subdirectory(include)
# In dependency order: a folder may link only to those before it.
foreach(folder messages platform fsm algorithms transport actors api cli examples)
  add_subdirectory(${folder})
endforeach()
include(Packaging)

option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})
if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(tests)
endif()
