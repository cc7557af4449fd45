// Runs 64-byte all-reduces, so that callgrind can count their instructions. One thread runs both ranks, so
// that neither spins while it waits for the other. docs/performance.md has the command.
#include <troupe/troupe.hpp>
#include <vector>

namespace {

void reduce(std::vector<troupe::Communicator>& ranks, int times) {
  std::vector<float> first(16);
  std::vector<float> second(16);
  for (int call = 0; call < times; ++call) {
    troupe::Future<void> one = ranks[0].all_reduce(first, first, troupe::ReduceOp::sum);
    troupe::Future<void> other = ranks[1].all_reduce(second, second, troupe::ReduceOp::sum);
    while (!one.ready() || !other.ready()) continue;
    one.get();
    other.get();
  }
}

// Callgrind counts only this function, which makes 10,000 calls: 5,000 on each rank.
[[gnu::noinline]] void counted(std::vector<troupe::Communicator>& ranks) { reduce(ranks, 5000); }

}  // namespace

int main() {
  std::vector<troupe::Communicator> ranks = troupe::Communicator::in_process(2);
  reduce(ranks, 100);
  counted(ranks);
}
