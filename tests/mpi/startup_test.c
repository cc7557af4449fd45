#include "check.h"

TEST(the_library_is_initialised_for_threads) {
  int flag = 0;
  CHECK_OK(MPI_Initialized(&flag));
  CHECK(flag);
  CHECK_OK(MPI_Finalized(&flag));
  CHECK(!flag);
  CHECK_OK(MPI_Is_thread_main(&flag));
  CHECK(flag);
  int level = 0;
  CHECK_OK(MPI_Query_thread(&level));
  CHECK_EQ(level, MPI_THREAD_MULTIPLE);
}
