cmake_minimum_required(VERSION 3.25)
project(MpiConsumer LANGUAGES C CXX)

find_package(Troupe 1.0 REQUIRED)
add_executable(by_target ../../../mpi/programs/hello.c)
target_link_libraries(by_target PRIVATE Troupe::mpi)

# What a project that knows nothing of Troupe does.
find_package(MPI 4.0 REQUIRED COMPONENTS C CXX)
add_executable(by_find_mpi ../../../mpi/programs/hello.c)
target_link_libraries(by_find_mpi PRIVATE MPI::MPI_C)
