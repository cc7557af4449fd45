// Two ends trade buffers in one piece of memory, with no link around them.
#include "transport/shm/barter.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <set>

#include "platform/memory.hpp"
#include "tests/support/errors.hpp"

namespace troupe::test {
namespace {

using shm::Barter;

class Barters : public testing::Test {
 protected:
  static constexpr Geometry uneven{3, 5, 32U << 10};

  struct Parcel {
    std::size_t slot;
    const std::byte* payload;
    std::size_t bytes;
    std::byte mark;
  };

  struct Trader {
    Barter barter;
    std::size_t depth;
    std::size_t next_slot = 0;
    /// What it has sent, and the other has yet to release.
    std::deque<Parcel> under_way{};

    [[nodiscard]] bool has_credit() const { return under_way.size() < depth; }
  };

  Trader& peer_of(const Trader& one) { return &one == &first_ ? second_ : first_; }

  const std::byte* send(Trader& from, std::size_t bytes) {
    std::byte* const place = from.barter.claim(from.next_slot, bytes);
    const auto mark = static_cast<std::byte>(++sent_);
    std::fill_n(place, bytes, mark);
    from.barter.send(from.next_slot, bytes);
    EXPECT_EQ(peer_of(from).barter.payload(from.next_slot, bytes), place);
    from.under_way.push_back({from.next_slot, place, bytes, mark});
    from.next_slot = (from.next_slot + 1) % from.depth;
    return place;
  }

  void release(Trader& by) {
    const Parcel parcel = peer_of(by).under_way.front();
    EXPECT_EQ(std::count(parcel.payload, parcel.payload + parcel.bytes, parcel.mark), parcel.bytes);
    by.barter.keep(parcel.slot);
    peer_of(by).under_way.pop_front();
  }

  Mapping memory_ = map_private(shm::rings_bytes(uneven));
  shm::Ring forth_{memory_.get(), uneven.slot_bytes};
  shm::Ring back_{memory_.get() + RingLayout(uneven.slot_bytes).bytes(uneven.send_depth), uneven.slot_bytes};
  std::byte* buffers_ = memory_.get() + shm::buffers_offset(uneven);
  Trader first_{{buffers_, uneven, forth_, back_, true}, uneven.send_depth};
  Trader second_{{buffers_, uneven.mirrored(), back_, forth_, false}, uneven.receive_depth};
  unsigned sent_ = 0;
};

TEST_F(Barters, NeverOverwriteAnUnreadPayloadInAnyOrderOfEvents) {
  std::mt19937 random(1);
  for (int event = 0; event < 20'000 && !HasFailure(); ++event) {
    Trader& one = random() % 2 == 0 ? first_ : second_;
    const std::size_t bytes = Barter::least_bytes + random() % (uneven.slot_bytes - Barter::least_bytes + 1);
    const auto deed = random() % 8;
    if (deed < 3 && one.has_credit()) {
      EXPECT_LE(send(one, bytes) + bytes, memory_.get() + shm::rings_bytes(uneven));
    } else if (deed < 6 && !peer_of(one).under_way.empty()) {
      release(one);
    } else if (deed == 6 && one.has_credit()) {
      one.barter.claim(one.next_slot, bytes);  // by a step that then stalls
    }
  }
  EXPECT_GT(sent_, 4000U);
}

TEST_F(Barters, AnswerInTheLinesThatWereJustRead) {
  const std::byte* const question = send(first_, 20'000);
  release(second_);
  EXPECT_EQ(send(second_, 20'000), question);
  release(first_);
  EXPECT_EQ(send(first_, 20'000), question);
}

TEST_F(Barters, MoveAOneWayFlowOnWithinItsRoom) {
  constexpr std::size_t bytes = 8U << 10;
  first_.barter.confine(2 * bytes);
  std::set<const std::byte*> places;
  for (int frame = 0; frame < 100; ++frame) {
    places.insert(send(first_, bytes));
    release(second_);
  }
  EXPECT_EQ(places.size(), 2 * (uneven.send_depth + shm::hand_size));
}

TEST_F(Barters, RefuseASlotThatPointsOutside) {
  forth_.head(0).spot = shm::buffer_count(uneven);
  EXPECT_TRUE(fails([&] { (void)second_.barter.payload(0, 512); }, ErrorCode::protocol));
  EXPECT_TRUE(fails([&] { first_.barter.claim(0, 512); }, ErrorCode::protocol));
  forth_.head(0).spot = 1U << 16;
  EXPECT_TRUE(fails([&] { (void)second_.barter.payload(0, uneven.slot_bytes); }, ErrorCode::protocol));
}

}  // namespace
}  // namespace troupe::test
