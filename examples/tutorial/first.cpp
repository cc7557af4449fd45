#include <cstdio>
#include <troupe/troupe.hpp>
#include <vector>

int main() {
  auto world = troupe::Communicator::from_env();
  std::vector<int> values{1, world.rank()};
  world.all_reduce(values, values, troupe::ReduceOp::sum).get();
  if (world.rank() == 0) std::printf("ranks: %d, sum of their numbers: %d\n", values[0], values[1]);
  world.close();
}
