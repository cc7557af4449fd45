// Makes 64-byte all-reduces for callgrind to count, which instructions.sh runs. One thread calls for both
// ranks, so that neither rank spins while it waits for the other.
#include <troupe/troupe.hpp>
#include <vector>

namespace {

constexpr int samples = 41;
// instructions.sh divides by the number of calls in a sample, which is twice this.
constexpr int all_reduces_per_sample = 50;

}  // namespace

// Callgrind finds this function by its unmangled name, and reports a count for each call of it.
extern "C" [[gnu::noinline]] void one_sample(std::vector<troupe::Communicator>& ranks,
                                             std::vector<float>& first, std::vector<float>& second) {
  for (int call = 0; call < all_reduces_per_sample; ++call) {
    troupe::Future<void> one = ranks[0].all_reduce(first, first, troupe::ReduceOp::sum);
    troupe::Future<void> other = ranks[1].all_reduce(second, second, troupe::ReduceOp::sum);
    while (!one.ready() || !other.ready()) continue;
    one.get();
    other.get();
  }
}

int main() {
  std::vector<troupe::Communicator> ranks = troupe::Communicator::in_process(2);
  std::vector<float> first(16);
  std::vector<float> second(16);
  for (int sample = 0; sample < samples; ++sample) one_sample(ranks, first, second);
}
