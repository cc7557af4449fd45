# Tests in other folders use this too. It is built into bin/, which is on the PATH of every script test.
add_executable(slow_switch ${PROJECT_SOURCE_DIR}/bench/network/slow_switch.cpp)
set_target_properties(slow_switch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
troupe_warnings(slow_switch)

troupe_script_tests(hosts.sh HOSTS=${PROJECT_SOURCE_DIR}/bench/network/hosts.sh SLOW_SWITCH=slow_switch)
