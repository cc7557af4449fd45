// The harness of the MPI tests. Every NAME_test.c in this folder goes into one program, mpi_test:
//
//   TEST(a_broadcast_arrives) {
//     int value = world_rank == 0 ? 7 : 0;
//     CHECK_OK(MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD));
//     CHECK_EQ(value, 7);
//   }
//
// `troupe run -n 2 mpi_test NAME [CASE]` runs a file's cases in order, and every rank runs every case. MPI is
// initialised with MPI_THREAD_MULTIPLE, and errors on MPI_COMM_WORLD and MPI_COMM_SELF are returned. The
// harness uses only standard MPI, so another library's mpicc can build a test to check the test itself.
#pragma once

#include <mpi.h>

extern int world_rank;
extern int world_size;

void register_test(const char* file, int line, const char* name, void (*body)(void));
void check_true(const char* file, int line, const char* text, int condition);
void check_equal(const char* file, int line, const char* text, long long got, long long wanted);
void check_class(const char* file, int line, const char* text, int code, int wanted);

#define TEST(name)                                                 \
  static void test_##name(void);                                   \
  __attribute__((constructor)) static void register_##name(void) { \
    register_test(__FILE__, __LINE__, #name, test_##name);         \
  }                                                                \
  static void test_##name(void)

// A check that fails prints where and why, and ends the process.
#define CHECK(condition) check_true(__FILE__, __LINE__, #condition, (condition) ? 1 : 0)
/// Compares two integers.
#define CHECK_EQ(got, wanted) check_equal(__FILE__, __LINE__, #got, (long long)(got), (long long)(wanted))
/// Checks that an MPI call succeeds.
#define CHECK_OK(call) check_class(__FILE__, __LINE__, #call, (call), MPI_SUCCESS)
/// Checks that an MPI call returns an error of the given class, such as MPI_ERR_TYPE.
#define CHECK_ERROR(call, error_class) check_class(__FILE__, __LINE__, #call, (call), (error_class))

// The neighbours in a ring of all ranks. On one rank, both are that rank.
static inline int next_rank(void) { return (world_rank + 1) % world_size; }
static inline int previous_rank(void) { return (world_rank + world_size - 1) % world_size; }
