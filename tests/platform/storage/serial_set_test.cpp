#include "platform/storage/serial_set.hpp"

#include <gtest/gtest.h>

#include <set>

#include "transport/sim/rng.hpp"

namespace troupe::test {
namespace {

TEST(SerialSet, AgreesWithAPlainSet) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    sim::Rng rng(seed);
    storage::SerialSet set;
    std::set<std::uint64_t> plain;
    for (int step = 0; step < 100; ++step) {
      const std::uint64_t first = rng.below(60);
      const std::uint64_t end = first + rng.below(6);
      ASSERT_EQ(set.contains(first), plain.contains(first));
      if (first < end)
        ASSERT_EQ(set.intersects(first, end), plain.lower_bound(first) != plain.lower_bound(end));
      if (rng.chance(0.3)) {
        set.insert(first, end);
        for (std::uint64_t serial = first; serial < end; ++serial) plain.insert(serial);
      } else {
        ASSERT_EQ(set.erase(first), plain.erase(first) == 1);
      }

      std::set<std::uint64_t> listed;
      set.for_each_range([&](std::uint64_t from, std::uint64_t to) {
        EXPECT_TRUE(from < to && !listed.contains(from - 1)) << "ranges are neither empty nor adjacent";
        while (from < to) listed.insert(from++);
      });
      ASSERT_EQ(listed, plain);
      ASSERT_EQ(set.empty(), plain.empty());
      if (!plain.empty()) ASSERT_EQ(set.min(), *plain.begin());
    }
  }
}

}  // namespace
}  // namespace troupe::test
