// The program that the README shows.
#include <cstdio>
#include <troupe/troupe.hpp>
#include <vector>

int main() {
  auto world = troupe::Communicator::from_env();
  std::vector<float> values(1024, 1.0F);
  troupe::Future<void> sum = world.all_reduce(values, values, troupe::ReduceOp::sum);
  // ... compute, while the all-reduce goes on ...
  sum.get();  // throws troupe::Error, with what(), code() and culprits()
  std::printf("rank %d has %g\n", world.rank(), values[0]);
  world.close();
}
