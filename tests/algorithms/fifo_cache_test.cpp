// The table in which a rank keeps its recent programs and choices of algorithm.
#include "actors/rank/collectives/fifo_cache.hpp"

#include <gtest/gtest.h>

#include <stdexcept>

namespace troupe {
namespace {

using Cache = FifoCache<int, 8>;

bool holds(const Cache& cache, std::uint64_t hash, int value) {
  return cache.find(hash, [value](int entry) { return entry == value; }) != nullptr;
}

TEST(FifoCache, HoldsExactlyTheLatestEntriesHoweverTheyCollide) {
  for (const int hashes : {1, 3, 1000}) {
    Cache cache;
    for (int latest = 0; latest < 50; ++latest) {
      cache.insert(latest % hashes, [latest](int& entry) { entry = latest; });
      for (int value = 0; value <= latest; ++value)
        ASSERT_EQ(holds(cache, value % hashes, value), latest - value < 8) << value << " after " << latest;
    }
    cache.clear();
    EXPECT_FALSE(holds(cache, 49 % hashes, 49));
  }
}

TEST(FifoCache, AddsNothingIfFillingThrows) {
  Cache cache;
  const auto fail = [](int& entry) {
    entry = -1;
    throw std::runtime_error("no memory");
  };
  for (int value = 0; value < 20; ++value) {
    EXPECT_THROW(cache.insert(0, fail), std::runtime_error);
    EXPECT_FALSE(holds(cache, 0, -1));
    cache.insert(0, [value](int& entry) { entry = value; });
    cache.insert(0, [](int& entry) { entry = 100; });
    EXPECT_TRUE(holds(cache, 0, value));
  }
}

}  // namespace
}  // namespace troupe
