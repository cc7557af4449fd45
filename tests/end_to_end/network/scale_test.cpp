// Many communicators and many ranks fit in the usual limit of 1,024 descriptors. With TEST_FULL_SIZE set,
// these tests use that limit. Otherwise the job and the limit are both smaller.
#include <cstdlib>

#include "tests/end_to_end/network/traffic.hpp"
#include "tests/support/connections.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

const bool is_full_size = std::getenv("TEST_FULL_SIZE") != nullptr;

class Scale : public testing::TestWithParam<const char*> {
 protected:
  static void run(int size, unsigned descriptors, const RankBody& body) {
    const std::string root = unique_root();
    std::vector<Process> job;
    job.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
      job.emplace_back([&] {
        limit_descriptors(descriptors);
        become_rank(rank, size, root);
        Communicator world = Communicator::from_env();
        body(world);
        world.close();
      });
    }
    for (Process& rank : job) ASSERT_TRUE(rank.passed(is_full_size ? 30min : 2 * hang_limit));
  }

 private:
  ScopedVariable transport_{"TROUPE_TRANSPORT", GetParam()};
};

TEST_P(Scale, ManyUsedSplitsFitTheLimitOnDescriptors) {
  const int splits = is_full_size ? 1000 : 32;
  run(is_full_size ? 16 : 4, is_full_size ? 1024 : 48, [&](Communicator& world) {
    std::vector<Communicator> held;
    held.reserve(splits);
    for (int count = 0; count < splits; ++count) {
      Communicator& split = held.emplace_back(world.split(0, (world.rank() + count) % world.size()).get());
      expect_right_sum(split, 64);
      expect_right_messages(split, 64);
    }
    // In a broadcast some ranks only receive, on channels that have long been idle.
    for (Communicator& split : held) {
      std::vector values{split.rank()};
      split.broadcast(values, 1).get();
      EXPECT_EQ(values[0], 1);
      expect_right_sum(split, 64);
    }
    world.barrier().get();
  });
}

TEST_P(Scale, AnAllToAllOfManyRanksFitsFourDescriptorsForEach) {
  const int size = is_full_size ? 256 : 32;
  run(size, 4 * size, [&](Communicator& world) {
    constexpr std::size_t block_bytes = sizeof(std::int64_t);
    const std::vector<std::int64_t> sent = sequence(size * block_bytes, std::int64_t{world.rank()} * size);
    std::vector<std::int64_t> received(sent.size());
    world.all_to_all(sent, received).get();
    EXPECT_EQ(received, sequence(size * block_bytes, world.rank(), size));
    EXPECT_GE(count_entries("/proc/self/fd"), size - 1) << "every pair of ranks has connected";
    world.barrier().get();
  });
}

INSTANTIATE_TEST_SUITE_P(Over, Scale, testing::Values("shm", "tcp"),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace troupe::test
