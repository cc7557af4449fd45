// One rank of a job that a script starts, on the host or in the guest.
#include "tests/transport/mmio/workload.hpp"

TEST(Rank, GetsEveryResultRight) {
  auto world = troupe::Communicator::from_env();
  ASSERT_GT(world.size(), 1);
  troupe::test::run_mixed_workload(world, 9000, 60, 1 << 20);
}

int main(int count, char** arguments) {
  testing::InitGoogleTest(&count, arguments);
  return RUN_ALL_TESTS();
}
