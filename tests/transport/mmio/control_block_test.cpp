// What a rank concludes from the control blocks in the region. One thread acts as every rank, so the order of
// events is fixed.
#include "transport/mmio/control_block.hpp"

#include <thread>

#include "tests/support/errors.hpp"
#include "tests/transport/mmio/region_file.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

struct AttachedRank {
  AttachedRank(const RegionFile& file, int rank, int size)
      : region(file.path(), rank, size), control_block(region, never) {}

  void beat() {
    std::this_thread::sleep_for(10ms);
    EXPECT_TRUE(control_block.beat());
  }

  mmio::Region region;
  mmio::ControlBlock control_block;
};

class MmioDesk : public testing::Test {
 protected:
  void SetUp() override {
    for (AttachedRank* attached : {&*first_, &second_}) attached->control_block.echo();
    ASSERT_TRUE(first_->control_block.echoes(1) && second_.control_block.echoes(0));
    for (AttachedRank* attached : {&*first_, &second_}) attached->control_block.mark_ready();
  }

  RegionFile file_{1 << 18};
  std::optional<AttachedRank> first_{std::in_place, file_, 0, 2};
  AttachedRank second_{file_, 1, 2};
};

TEST_F(MmioDesk, AnEarlierJobsEchoDoesNotCount) {
  first_.emplace(file_, 0, 2);
  first_->control_block.echo();
  EXPECT_FALSE(first_->control_block.echoes(1));
}

TEST_F(MmioDesk, WaitsAMomentForItsLastHolderToGo) {
  const std::jthread leaving([&] {
    std::this_thread::sleep_for(30ms);
    first_.reset();
  });
  EXPECT_FALSE(error_of([&] { const AttachedRank next(file_, 0, 2); }));
}

TEST_F(MmioDesk, ShowsAnOrderlyExitAtOnce) {
  EXPECT_FALSE(second_.control_block.failure_of(0));
  first_.reset();
  EXPECT_TRUE(second_.control_block.failure_of(0));
}

TEST_F(MmioDesk, TheRegionIsLostOnlyWhenAnotherJobHasMet) {
  first_.emplace(file_, 0, 1);
  first_->control_block.echo();
  second_.beat();
  first_->control_block.mark_ready();
  EXPECT_TRUE(
      fails([&] { second_.control_block.require_region(); }, ErrorCode::peer_lost, "another job has taken"));
}

// A file lock does not work across machines, so only the control block can reveal a second process with the
// same rank.
TEST_F(MmioDesk, ARankYieldsToItsDoubleOnAnotherMachineAndLeavesItsWordsAlone) {
  mmio::Region other_machine(file_.path(), 0, 2);
  const std::size_t end = mmio::Layout::control_block(1);
  for (std::size_t offset = 0; offset < end; offset += 4)
    other_machine.store(offset, first_->control_block.token() >> 32 | 1);
  const std::uint32_t written = other_machine.load(0);
  EXPECT_TRUE(fails([&] { first_->beat(); }, ErrorCode::peer_lost, "has taken rank 0's place"));
  first_.reset();
  for (std::size_t offset = 0; offset < end; offset += 4) EXPECT_EQ(other_machine.load(offset), written);
}

TEST_F(MmioDesk, ShowsARegionOfAnotherSize) {
  std::filesystem::resize_file(file_.path(), 1 << 19);
  first_.emplace(file_, 0, 2);
  second_.beat();
  first_->beat();
  EXPECT_TRUE(fails([&] { first_->control_block.check_compatible(1); }, ErrorCode::mismatch,
                    "the region's size", {{0, 1}}));
}

}  // namespace
}  // namespace troupe::test
