cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES C)

find_package(Troupe 1.0 REQUIRED)
find_package(Threads REQUIRED)
add_executable(sample ${SAMPLE})
target_link_libraries(sample PRIVATE Troupe::hccl Threads::Threads)
