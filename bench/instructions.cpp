// Makes 64-byte all-reduces for callgrind to count, which instructions.sh runs. One thread calls for both
// ranks, so that neither rank spins while it waits for the other. With the argument `prepared`, the calls are
// prepared ones.
#include <array>
#include <string_view>
#include <troupe/troupe.hpp>
#include <vector>

namespace {

constexpr int samples = 41;
// instructions.sh divides by the number of calls in a sample, which is twice this.
constexpr int all_reduces_per_sample = 50;

template <class Start>
void run_calls(Start start) {
  for (int call = 0; call < all_reduces_per_sample; ++call) {
    troupe::Future<void> one = start(0);
    troupe::Future<void> other = start(1);
    while (!one.ready() || !other.ready()) continue;
    one.get();
    other.get();
  }
}

}  // namespace

struct Job {
  std::vector<troupe::Communicator> ranks = troupe::Communicator::in_process(2);
  std::array<std::array<float, 16>, 2> values{};
  std::vector<troupe::Prepared<void>> prepared;
};

// Callgrind finds this function by its unmangled name, and reports a count for each call of it.
extern "C" [[gnu::noinline]] void one_sample(Job& job) {
  if (!job.prepared.empty()) return run_calls([&](int rank) { return job.prepared[rank].start(); });
  run_calls([&](int rank) {
    return job.ranks[rank].all_reduce(job.values[rank], job.values[rank], troupe::ReduceOp::sum);
  });
}

int main(int argc, char** argv) {
  Job job;
  for (int rank = 0; rank < 2 && argc > 1 && std::string_view(argv[1]) == "prepared"; ++rank) {
    job.prepared.push_back(
        job.ranks[rank].prepare().all_reduce(job.values[rank], job.values[rank], troupe::ReduceOp::sum));
  }
  for (int sample = 0; sample < samples; ++sample) one_sample(job);
}
