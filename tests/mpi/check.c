#include "check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { max_tests = 1024 };

static struct Test {
  const char* file;
  int line;
  const char* name;
  void (*body)(void);
} tests[max_tests];
static int test_count;
static const char* current_test = "start-up";

int world_rank;
int world_size;

static void fail(const char* file, int line, const char* text, const char* reason) {
  fprintf(stderr, "%s:%d: FAILED on rank %d of %d, in %s: %s %s\n", file, line, world_rank, world_size,
          current_test, text, reason);
  // The library's state may be what is wrong, so do not run its exit handlers.
  _Exit(EXIT_FAILURE);
}

void check_true(const char* file, int line, const char* text, int condition) {
  if (!condition) fail(file, line, text, "is false");
}

void check_equal(const char* file, int line, const char* text, long long got, long long wanted) {
  if (got == wanted) return;
  char reason[80];
  snprintf(reason, sizeof reason, "is %lld, not %lld", got, wanted);
  fail(file, line, text, reason);
}

void check_class(const char* file, int line, const char* text, int code, int wanted) {
  int got = MPI_SUCCESS;
  if (code != MPI_SUCCESS && MPI_Error_class(code, &got) != MPI_SUCCESS) got = -1;
  if (got == wanted) return;
  char message[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(code, message, &length);
  char reason[MPI_MAX_ERROR_STRING + 80];
  snprintf(reason, sizeof reason, "gave the error class %d, not %d: %s", got, wanted, message);
  fail(file, line, text, reason);
}

void register_test(const char* file, int line, const char* name, void (*body)(void)) {
  CHECK(test_count < max_tests);
  tests[test_count++] = (struct Test){file, line, name, body};
}

static int by_line(const void* left, const void* right) {
  return ((const struct Test*)left)->line - ((const struct Test*)right)->line;
}

// Whether the path is that of SUITE_test.c.
static int is_in_suite(const char* path, const char* suite) {
  const char* slash = strrchr(path, '/');
  const char* name = slash ? slash + 1 : path;
  return strncmp(name, suite, strlen(suite)) == 0 && strncmp(name + strlen(suite), "_test.", 6) == 0;
}

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    fputs("usage: mpi_test NAME [CASE], for the cases in NAME_test.c\n", stderr);
    return 2;
  }
  int provided = 0;
  CHECK_OK(MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided));
  CHECK_OK(MPI_Comm_rank(MPI_COMM_WORLD, &world_rank));
  CHECK_OK(MPI_Comm_size(MPI_COMM_WORLD, &world_size));
  // Ranks that did not find each other would each pass as a job of one.
  const char* launched = getenv("WORLD_SIZE");
  if (launched) CHECK_EQ(world_size, strtol(launched, NULL, 10));

  qsort(tests, (size_t)test_count, sizeof *tests, by_line);
  int cases_run = 0;
  for (const struct Test* test = tests; test < tests + test_count; ++test) {
    if (!is_in_suite(test->file, argv[1]) || (argc == 3 && strcmp(test->name, argv[2]) != 0)) continue;
    current_test = test->name;
    // The name comes first, so that the last line tells which case hung or crashed.
    if (world_rank == 0) fprintf(stderr, "%s\n", test->name);
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN));
    test->body();
    // Otherwise a wildcard receive could take a message of the next case.
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    ++cases_run;
  }
  current_test = "shut-down";
  CHECK(cases_run > 0);
  CHECK_OK(MPI_Finalize());
  return 0;
}
