#include <csignal>
#include <cstdio>
#include <troupe/troupe.hpp>
#include <vector>

int main() {
  auto world = troupe::Communicator::from_env();
  const std::vector<int> one{1};
  std::vector<int> count(1);
  try {
    world.barrier().get();  // every rank has joined
    if (world.rank() == 2) std::raise(SIGKILL);
    world.all_reduce(one, count, troupe::ReduceOp::sum).get();
  } catch (const troupe::Error& error) {
    if (error.code() != troupe::ErrorCode::peer_lost) throw;
    if (world.rank() == 0) std::printf("rank %d is lost\n", error.culprits().at(0));
    world = world.shrink().get();
    world.all_reduce(one, count, troupe::ReduceOp::sum).get();
  }
  if (world.rank() == 0) std::printf("%d ranks go on\n", count[0]);
  world.close();
}
