// How a `RingPair` handles words that its peer did not write.
#include "transport/mmio/ring_pair.hpp"

#include <array>

#include "tests/support/errors.hpp"
#include "tests/transport/mmio/region_file.hpp"

namespace troupe::test {
namespace {

using mmio::Layout;
using mmio::RingPair;
constexpr auto stream = mmio::Packet::Kind::stream;

class MmioWire : public testing::Test {
 protected:
  static constexpr std::uint64_t token = 77;

  void flip(std::size_t offset, std::uint64_t bits) {
    std::array<std::uint64_t, 1> word{};
    near_region_.read(ring_ + offset, word);
    word[0] ^= bits;
    near_region_.write(ring_ + offset, word);
  }

  testing::AssertionResult refused(const std::string& why) {
    return fails([&] { far_.receive(); }, ErrorCode::protocol, why);
  }

  RegionFile file_{1 << 18};
  mmio::Region near_region_{file_.path(), 0, 2};
  mmio::Region far_region_{file_.path(), 1, 2};
  RingPair near_{near_region_, 1, token};
  RingPair far_{far_region_, 0, token};
  std::size_t ring_ = near_region_.layout().ring(0, 1);
  RingLayout slots_{near_region_.layout().slot_bytes()};
};

TEST_F(MmioWire, RingsOnceForABatch) {
  for (int i = 0; i < 3; ++i) near_.send(stream, i, 10);
  EXPECT_EQ(far_.arrivals(), 0);
  near_.ring_doorbell();
  EXPECT_EQ(far_.arrivals(), 3);
}

TEST_F(MmioWire, HasRoomAgainOnceThePeerHasRead) {
  for (std::uint32_t i = 0; i < Layout::depth; ++i) near_.send(stream, i, 0);
  EXPECT_FALSE(near_.has_room());
  for (std::uint32_t i = 0; i < Layout::depth; ++i) EXPECT_EQ(far_.receive().channel, i);
  EXPECT_TRUE(near_.has_room());
}

TEST_F(MmioWire, RefusesADoorbellPastTheRing) {
  near_region_.store(ring_ + RingPair::sent_doorbell, Layout::depth + 1);
  EXPECT_TRUE(fails([&] { (void)far_.arrivals(); }, ErrorCode::protocol, "announces 17 packets"));
}

TEST_F(MmioWire, RefusesCreditForPacketsNeverSent) {
  for (std::uint32_t i = 0; i < Layout::depth; ++i) far_.send(stream, 0, 0);
  near_region_.store(ring_ + RingPair::released_doorbell, Layout::depth + 1);
  EXPECT_TRUE(fails([&] { (void)far_.has_room(); }, ErrorCode::protocol, "never sent"));
}

TEST_F(MmioWire, RefusesALengthPastTheSlot) {
  near_.send(stream, 0, 0);
  flip(slots_.head(0) + 8, near_region_.layout().slot_bytes() + 1);
  EXPECT_TRUE(refused("at most"));
}

TEST_F(MmioWire, RefusesAPacketWithAnyBitChanged) {
  constexpr std::size_t head_bytes = 32;
  constexpr std::size_t body_bytes = 72;
  near_.send(stream, 5, body_bytes);
  for (const auto& [start, bytes] :
       {std::pair{slots_.head(0), head_bytes}, {slots_.payload(0), body_bytes}}) {
    for (std::size_t bit = 0; bit < bytes * 8; ++bit) {
      flip(start + bit / 64 * 8, 1UL << bit % 64);
      ASSERT_TRUE(refused("")) << "bit " << bit << " from " << start;
      flip(start + bit / 64 * 8, 1UL << bit % 64);
    }
  }
  EXPECT_EQ(far_.receive().body.size(), body_bytes);
}

TEST_F(MmioWire, RefusesAnotherJobsPacket) {
  RingPair(near_region_, 1, token + 1).send(stream, 0, 100);
  EXPECT_TRUE(refused("wrong checksum"));
}

}  // namespace
}  // namespace troupe::test
