// Two `BufferExchange` objects that share one piece of memory, with no link around them.
#include "transport/buffer_exchange.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <set>

#include "platform/os/memory.hpp"
#include "tests/support/errors.hpp"
#include "transport/shm/ring.hpp"

namespace troupe::test {
namespace {

class BufferExchanges : public testing::Test {
 protected:
  static constexpr Geometry uneven{3, 5, 32U << 10};

  struct InFlight {
    std::size_t slot;
    const std::byte* payload;
    std::size_t bytes;
    std::byte mark;
  };

  struct Side {
    BufferExchange buffer_exchange;
    std::size_t depth;
    std::size_t next_slot = 0;
    /// The frames that this side has sent and the other side has not released yet.
    std::deque<InFlight> under_way{};

    [[nodiscard]] bool has_credit() const { return under_way.size() < depth; }
  };

  Side& peer_of(const Side& one) { return &one == &first_ ? second_ : first_; }

  const std::byte* send(Side& from, std::size_t bytes) {
    std::byte* const place = from.buffer_exchange.claim(from.next_slot, bytes);
    const auto mark = static_cast<std::byte>(++sent_);
    std::fill_n(place, bytes, mark);
    from.buffer_exchange.attach_to_slot(from.next_slot, bytes);
    EXPECT_EQ(peer_of(from).buffer_exchange.payload(from.next_slot, bytes), place);
    from.under_way.push_back({from.next_slot, place, bytes, mark});
    from.next_slot = (from.next_slot + 1) % from.depth;
    return place;
  }

  void release(Side& by) {
    const InFlight in_flight = peer_of(by).under_way.front();
    EXPECT_EQ(std::count(in_flight.payload, in_flight.payload + in_flight.bytes, in_flight.mark),
              in_flight.bytes);
    by.buffer_exchange.keep(in_flight.slot);
    peer_of(by).under_way.pop_front();
  }

  Mapping memory_ = map_private(shm::rings_bytes(uneven));
  shm::Ring forth_{memory_.get(), uneven.slot_bytes};
  shm::Ring back_{memory_.get() + RingLayout(uneven.slot_bytes).bytes(uneven.send_depth), uneven.slot_bytes};
  std::byte* buffers_ = memory_.get() + shm::buffers_offset(uneven);
  Side first_{{buffers_, uneven, forth_.buffer_refs(), back_.buffer_refs(), true}, uneven.send_depth};
  Side second_{{buffers_, uneven.mirrored(), back_.buffer_refs(), forth_.buffer_refs(), false},
               uneven.receive_depth};
  unsigned sent_ = 0;
};

TEST_F(BufferExchanges, NeverOverwriteAnUnreadPayloadInAnyOrderOfEvents) {
  std::mt19937 random(1);
  for (int event = 0; event < 20'000 && !HasFailure(); ++event) {
    Side& one = random() % 2 == 0 ? first_ : second_;
    const std::size_t bytes =
        BufferExchange::min_bytes + random() % (uneven.slot_bytes - BufferExchange::min_bytes + 1);
    const auto deed = random() % 8;
    if (deed < 3 && one.has_credit()) {
      EXPECT_LE(send(one, bytes) + bytes, memory_.get() + shm::rings_bytes(uneven));
    } else if (deed < 6 && !peer_of(one).under_way.empty()) {
      release(one);
    } else if (deed == 6 && one.has_credit()) {
      one.buffer_exchange.claim(one.next_slot, bytes);  // by a step that then stalls
    }
  }
  EXPECT_GT(sent_, 4000U);
}

TEST_F(BufferExchanges, AnswerInTheLinesThatWereJustRead) {
  const std::byte* const question = send(first_, 20'000);
  release(second_);
  EXPECT_EQ(send(second_, 20'000), question);
  release(first_);
  EXPECT_EQ(send(first_, 20'000), question);
}

TEST_F(BufferExchanges, MoveAOneWayFlowOnWithinItsRoom) {
  constexpr std::size_t bytes = 8U << 10;
  first_.buffer_exchange.limit_room(2 * bytes);
  std::set<const std::byte*> places;
  for (int frame = 0; frame < 100; ++frame) {
    places.insert(send(first_, bytes));
    release(second_);
  }
  EXPECT_EQ(places.size(), 2 * (uneven.send_depth + BufferExchange::spare_count));
}

TEST_F(BufferExchanges, RefuseASlotThatPointsOutside) {
  forth_.head(0).buffer_ref = BufferExchange::buffer_count(uneven);
  EXPECT_TRUE(fails([&] { (void)second_.buffer_exchange.payload(0, 512); }, ErrorCode::protocol));
  EXPECT_TRUE(fails([&] { first_.buffer_exchange.claim(0, 512); }, ErrorCode::protocol));
  forth_.head(0).buffer_ref = 1U << 16;
  EXPECT_TRUE(
      fails([&] { (void)second_.buffer_exchange.payload(0, uneven.slot_bytes); }, ErrorCode::protocol));
}

}  // namespace
}  // namespace troupe::test
