// The rules for accessing a region, and the region's layout.
#include "transport/mmio/region.hpp"

#include <array>

#include "platform/os/memory.hpp"
#include "tests/support/errors.hpp"
#include "tests/transport/mmio/region_file.hpp"

namespace troupe::test {
namespace {

using mmio::Layout;

class MmioAccess : public testing::Test {
 protected:
  static testing::AssertionResult refused(const std::function<void()>& access, const std::string& why) {
    return fails(access, ErrorCode::internal, why);
  }

  RegionFile file_{1 << 20};
  mmio::Region own_{file_.path(), 1, 3};
  mmio::Region other_{file_.path(), 2, 3};
  std::size_t bell_ = own_.layout().ring(1, 2);
  std::size_t slots_ = bell_ + RingLayout::state_bytes;
  std::array<std::uint64_t, 2> words_{0x0102030405060708, 9};
};

TEST_F(MmioAccess, CarriesWordsToAnotherMapping) {
  own_.write(slots_, words_);
  own_.store(bell_, 7);
  own_.store(Layout::control_block(1), 8);
  std::array<std::uint64_t, 2> seen{};
  other_.read(slots_, seen);
  EXPECT_EQ(seen, words_);
  EXPECT_EQ(other_.load(bell_), 7);
  EXPECT_EQ(other_.load(Layout::control_block(1)), 8);
}

TEST_F(MmioAccess, RefusesWhatIsOutOfBounds) {
  const std::size_t end = own_.layout().used_bytes();
  EXPECT_TRUE(refused([&] { (void)own_.load(end); }, "is out of bounds"));
  EXPECT_TRUE(refused([&] { own_.read(SIZE_MAX - 7, words_); }, "is out of bounds"));
  EXPECT_TRUE(refused([&] { own_.read(end - 8, words_); }, "runs out of bounds"));
  EXPECT_TRUE(refused([&] { own_.write(own_.layout().ring(2, 0) - 8, words_); }, "runs out of bounds"));
}

TEST_F(MmioAccess, RefusesAnUnalignedWord) {
  EXPECT_TRUE(refused([&] { own_.store(bell_ + 2, 0); }, "is not aligned"));
  EXPECT_TRUE(refused([&] { (void)own_.load(1); }, "is not aligned"));
  EXPECT_TRUE(refused([&] { own_.write(slots_ + 4, words_); }, "is not aligned"));
}

TEST_F(MmioAccess, RefusesTheWrongWidth) {
  EXPECT_TRUE(refused([&] { own_.write(bell_, words_); }, "has the wrong width"));
  EXPECT_TRUE(refused([&] { own_.read(Layout::control_block(0), words_); }, "has the wrong width"));
  EXPECT_TRUE(refused([&] { own_.store(slots_, 0); }, "has the wrong width"));
}

TEST_F(MmioAccess, RefusesASecondWriter) {
  own_.store(bell_, 5);
  EXPECT_TRUE(refused([&] { other_.store(bell_, 6); }, "another rank's word"));
  EXPECT_EQ(other_.load(bell_), 5);
  EXPECT_TRUE(refused([&] { other_.store(Layout::control_block(1), 0); }, "another rank's word"));
  EXPECT_TRUE(refused([&] { other_.write(slots_, words_); }, "another rank's word"));
}

TEST_F(MmioAccess, RefusesToReadADoorbellBack) {
  EXPECT_TRUE(refused([&] { (void)own_.load(bell_); }, "reads its doorbell back"));
}

TEST(MmioLayout, RingsFollowTheDesksWithNoGapOrOverlapAndFit) {
  for (const int ranks : {1, 2, 3, 7, Layout::max_ranks}) {
    for (const std::size_t spare : {0UL, 1UL, 100'003UL, 1UL << 36}) {
      const std::size_t bytes = Layout::min_bytes(ranks) + spare;
      const Layout layout(bytes, ranks);
      std::size_t next = Layout::control_block(Layout::max_ranks);
      for (int pair = 0; pair < ranks * ranks; ++pair) {
        const int writer = pair / ranks;
        if (writer == pair % ranks) continue;
        ASSERT_EQ(layout.ring(writer, pair % ranks), next);
        ASSERT_EQ(layout.zone_at(next).writer, writer);
        next += RingLayout(layout.slot_bytes()).bytes(Layout::depth);
        ASSERT_EQ(layout.zone_at(next - 1).end, next);
      }
      EXPECT_EQ(next, layout.used_bytes());
      EXPECT_LE(next, bytes);
    }
  }
}

}  // namespace
}  // namespace troupe::test
