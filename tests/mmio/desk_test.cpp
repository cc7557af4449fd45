// What a rank reads in the desks. One thread plays all ranks, so the order of events is certain.
#include "transport/mmio/desk.hpp"

#include <thread>

#include "tests/mmio/region_file.hpp"
#include "tests/support/errors.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

struct Seat {
  Seat(const RegionFile& file, int rank, int size) : region(file.path(), rank, size), desk(region, never) {}

  void beat() {
    std::this_thread::sleep_for(10ms);
    EXPECT_TRUE(desk.beat());
  }

  mmio::Region region;
  mmio::Desk desk;
};

class MmioDesk : public testing::Test {
 protected:
  void SetUp() override {
    for (Seat* seat : {&*first_, &second_}) seat->desk.echo();
    ASSERT_TRUE(first_->desk.echoes(1) && second_.desk.echoes(0));
    for (Seat* seat : {&*first_, &second_}) seat->desk.sit();
  }

  RegionFile file_{1 << 18};
  std::optional<Seat> first_{std::in_place, file_, 0, 2};
  Seat second_{file_, 1, 2};
};

TEST_F(MmioDesk, AnEarlierJobsEchoDoesNotCount) {
  first_.emplace(file_, 0, 2);
  first_->desk.echo();
  EXPECT_FALSE(first_->desk.echoes(1));
}

TEST_F(MmioDesk, WaitsAMomentForItsLastHolderToGo) {
  const std::jthread leaving([&] {
    std::this_thread::sleep_for(30ms);
    first_.reset();
  });
  EXPECT_FALSE(error_of([&] { const Seat next(file_, 0, 2); }));
}

TEST_F(MmioDesk, ShowsAnOrderlyExitAtOnce) {
  EXPECT_FALSE(second_.desk.absence(0));
  first_.reset();
  EXPECT_TRUE(second_.desk.absence(0));
}

TEST_F(MmioDesk, TheRegionIsLostOnlyWhenAnotherJobHasMet) {
  first_.emplace(file_, 0, 1);
  first_->desk.echo();
  second_.beat();
  first_->desk.sit();
  EXPECT_TRUE(fails([&] { second_.desk.require_region(); }, ErrorCode::peer_lost, "another job has taken"));
}

// No lock reaches from one machine to another.
TEST_F(MmioDesk, ARankYieldsToItsDoubleOnAnotherMachineAndLeavesItsWordsAlone) {
  mmio::Region other_machine(file_.path(), 0, 2);
  const std::size_t end = mmio::Layout::desk(1);
  for (std::size_t offset = 0; offset < end; offset += 4)
    other_machine.store(offset, first_->desk.token() >> 32 | 1);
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
  EXPECT_TRUE(fails([&] { first_->desk.compare(1); }, ErrorCode::mismatch, "the region's size", {{0, 1}}));
}

}  // namespace
}  // namespace troupe::test
