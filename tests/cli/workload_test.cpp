#include "cli/bench/workload.hpp"

#include <gtest/gtest.h>

#include <cstring>

namespace troupe::cli {
namespace {

// Performs a two-rank all-gather by copying, to test the benchmark's check of its results.
struct BenchCheck : testing::Test {
  static constexpr std::size_t part = 10'000;

  static BenchConfig all_gather() {
    BenchConfig config;
    config.operation = &find_operation("all_gather");
    return config;
  }

  void deliver(Workload& from, std::size_t place, int round) {
    from.fill(round);
    std::memcpy(out + place * part, from.arguments().in.data(), part * sizeof(float));
  }

  BenchConfig config = all_gather();
  Workload mine{config, 0, 2, 2 * part};
  Workload theirs{config, 1, 2, 2 * part};
  float* out = static_cast<float*>(mine.arguments().out.data());
};

TEST_F(BenchCheck, FindsOneWrongElement) {
  deliver(mine, 0, 3);
  deliver(theirs, 1, 3);
  EXPECT_EQ(mine.first_error(3, true), std::nullopt);
  out[2 * part - 1] += 1;
  EXPECT_EQ(mine.first_error(3, true), 2 * part - 1);
}

TEST_F(BenchCheck, ASampleFindsAStalePart) {
  deliver(mine, 0, 3);
  deliver(theirs, 1, 2);
  EXPECT_GE(mine.first_error(3, false), part);
}

TEST_F(BenchCheck, ASampleFindsSwappedParts) {
  deliver(mine, 1, 3);
  deliver(theirs, 0, 3);
  EXPECT_NE(mine.first_error(3, false), std::nullopt);
}

}  // namespace
}  // namespace troupe::cli
