find_package(GTest REQUIRED)
include(GoogleTest)
include(support/ScriptTests.cmake)

# Longer than a test's own hang_limit, so that a hang fails the check that waits for it, and is named.
set(test_timeout 180)
if(TROUPE_SANITIZE)
  set(test_timeout 300)
endif()

# CTest runs this itself, so that every test inherits a state folder outside the user's home.
file(WRITE ${PROJECT_BINARY_DIR}/test_environment.cmake
     "set(ENV{XDG_STATE_HOME} [[${PROJECT_BINARY_DIR}/state]])\nunset(ENV{STATE_DIRECTORY})\n")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${PROJECT_BINARY_DIR}/test_environment.cmake)

# troupe_test(NAME [OPTIMISED] SOURCES ... LIBRARIES ...) makes a test program; each of its cases becomes a CTest test.
# Most programs take longer to optimise than to run. Those with heavy loops of their own are marked OPTIMISED.
function(troupe_test name)
  cmake_parse_arguments(TEST OPTIMISED "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${TEST_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE $<IF:$<BOOL:${TEST_OPTIMISED}>,-O1,-O0>)
  target_link_libraries(${name} PRIVATE ${TEST_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT ${test_timeout} LABELS ${name} ENVIRONMENT TROUPE_TUNING=off
                                  ENVIRONMENT_MODIFICATION XDG_CONFIG_HOME=set:${PROJECT_BINARY_DIR}/config)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
