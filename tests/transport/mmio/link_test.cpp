// Runs the link suites over MMIO, and tests links that share one multiplexer.
#include "tests/transport/link_suite.hpp"
#include "tests/transport/mmio/region_file.hpp"
#include "transport/mmio/multiplexer.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

class MmioRig final : public Rig {
 public:
  explicit MmioRig(std::size_t bytes) : file_(bytes) {}

  Pair connect(asio::io_context& io) override {
    near_.emplace(io, file_.path(), 0);
    far_.emplace(io, file_.path(), 1);
    near_->mark_ready(1);
    far_->mark_ready(0);
    Pair pair = open(0);
    far_link_ = static_cast<mmio::MmioLink*>(pair.far.get());
    return pair;
  }

  Pair open(std::uint64_t channel) {
    return {near_->multiplexer->open(channel, geometry), far_->multiplexer->open(channel, geometry)};
  }

  void write_raw(const void* data, std::size_t bytes) override {
    far_link_->receive({static_cast<const std::byte*>(data), bytes});
  }

 private:
  struct Side {
    Side(asio::io_context& io, const std::string& path, int rank)
        : region(path, rank, 2), control_block(region, never), poll_timer(io, [this] {
            multiplexer->poll();
            multiplexer->update_links();
          }) {}

    void mark_ready(int peer) {
      control_block.echo();
      multiplexer.emplace(region, control_block, poll_timer, peer,
                          [](auto&&...) { FAIL() << "nobody dialled"; });
      control_block.mark_ready();
    }

    mmio::Region region;
    mmio::ControlBlock control_block;
    mmio::PollTimer poll_timer;
    std::optional<mmio::Multiplexer> multiplexer;
  };

  RegionFile file_;
  std::optional<Side> near_;
  std::optional<Side> far_;
  mmio::MmioLink* far_link_ = nullptr;
};

const RigKind roomy = rig_kind<MmioRig>("mmio", 2U << 20);
const RigKind smallest = rig_kind<MmioRig>("smallest_mmio", mmio::Layout::min_bytes(2));

class TrunkLinks : public Links {
 protected:
  void SetUp() override {
    Links::SetUp();
    Rig::Pair pair = static_cast<MmioRig&>(*rig_).open(1);
    second_near_.link = std::move(pair.near);
    second_far_.link = std::move(pair.far);
    second_near_.link->start(second_near_);
  }

  End second_near_;
  /// Not yet started.
  End second_far_;
};

TEST_P(TrunkLinks, KeepWhatComesBeforeTheyStartAndHoldUpNoOther) {
  second_near_.put(1000);
  second_near_.link->notify(Goodbye{});
  second_near_.link->close(0.05s);
  near_.put(10);
  ASSERT_TRUE(turn_until([&] { return other_.frames_seen == 1 && !second_near_.ends.empty(); }));
  for (int i = 0; i < 10; ++i) turn();
  second_far_.link->start(second_far_);
  EXPECT_EQ(second_far_.frames_seen, 0);
  ASSERT_TRUE(turn_until([&] { return !second_far_.ends.empty(); }));
  second_far_.check_and_release();
  EXPECT_EQ(second_far_.notices.size(), 1);
  EXPECT_TRUE(other_.ends.empty());
}

TEST_P(TrunkLinks, LetANoticePassAnothersBacklog) {
  second_far_.link->start(second_far_);
  while (second_near_.link->flow_control().credits() > 0) second_near_.put(geometry.slot_bytes);
  near_.link->notify(Greeting{});
  ASSERT_TRUE(turn_until([&] { return other_.notices.size() == 1; }));
  EXPECT_EQ(second_far_.frames_seen, 0);
  ASSERT_TRUE(turn_until([&] { return second_far_.frames_seen == geometry.send_depth; }));
  while (!second_far_.frames.empty()) second_far_.check_and_release();
}

TROUPE_OVER_RIGS(Links, roomy, smallest);
TROUPE_OVER_RIGS(PeerLinks, roomy, smallest);
TROUPE_OVER_RIGS(ForgedFrames, roomy);
TROUPE_OVER_RIGS(ForgedNotices, roomy);
TROUPE_OVER_RIGS(TrunkLinks, smallest);

}  // namespace
}  // namespace troupe::test
