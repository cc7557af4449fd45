// What the log costs in space, syncs and reads.
#include "tests/platform/storage/model.hpp"
#include "tests/support/errors.hpp"
#include "transport/sim/sim_disk.hpp"

namespace troupe::test {
namespace {

class StateFolderCost : public testing::Test {
 protected:
  std::shared_ptr<sim::SimDisk> disk_ = std::make_shared<sim::SimDisk>(1);
};

TEST_F(StateFolderCost, AnAcknowledgementIsNotSyncedAndNoChangeIsNotWritten) {
  OpenFolder open(disk_);
  open.change_to(backlog(0, 10));
  const std::uint64_t syncs = disk_->syncs;
  const std::uint64_t length = disk_->size("journal");
  open.change_to(open.state, true);
  EXPECT_EQ(disk_->size("journal"), length);
  open.change_to(backlog(5, 10));
  open.change_to({});
  EXPECT_EQ(disk_->syncs, syncs);
  EXPECT_LT(disk_->size("journal"), length + 100);
}

TEST_F(StateFolderCost, DeadSegmentsGoAndTheJournalStaysShort) {
  OpenFolder open(disk_, {.segment_bytes = 1000, .journal_bytes = 2000});
  for (int first = 0; first < 1000; ++first) {
    open.change_to(backlog(first, first + 3));
    ASSERT_LE(disk_->list().size(), 3U);
    ASSERT_LE(disk_->size("journal"), 2000U);
  }
}

TEST_F(StateFolderCost, AFullDiskIsDrainedEvenAfterSmallCommitsUsedTheReserve) {
  OpenFolder open(disk_, {.segment_bytes = 1000, .journal_bytes = 20000});
  open.change_to(backlog(0, 20));
  disk_->capacity = disk_->used();
  EXPECT_TRUE(fails([&] { open.change_to(backlog(0, 21)); }, ErrorCode::system, "No space left"));

  StoredState next = backlog(1, 20);
  int commits = 0;
  for (; !error_of([&] { open.change_to(next); }); ++commits) next.values["count"] = std::to_string(commits);
  EXPECT_GT(commits, 50);
  open.change_to(backlog(19, 20));
  EXPECT_EQ(OpenFolder(disk_).state, backlog(19, 20));
}

TEST_F(StateFolderCost, AFullDiskGetsBackTheSegmentsOfEmptyQueues) {
  OpenFolder open(disk_);
  open.change_to(backlog(0, 100));
  open.change_to({});
  disk_->capacity = disk_->used();
  EXPECT_TRUE(error_of([&] { open.change_to(backlog(100, 110)); }));
  open.change_to(backlog(100, 110));
}

TEST_F(StateFolderCost, ReadsGoOnFromTheCursorOrFromTheIndex) {
  OpenFolder(disk_).change_to(backlog(0, 5000, 1000));
  OpenFolder open(disk_);
  disk_->bytes_read = 0;
  for (std::uint64_t serial = 0; serial < 5000; serial = open.done) {
    ASSERT_EQ(open.read("queue/in", serials(serial, 5000), 10).size(), 10U);
  }
  EXPECT_LT(disk_->bytes_read, 2 * disk_->size("000000000001.segment"));

  disk_->bytes_read = 0;
  storage::SerialSet far_apart = serials(4000, 4001);
  far_apart.insert(3);
  EXPECT_EQ(open.read("queue/in", far_apart).size(), 2U);
  EXPECT_LT(disk_->bytes_read, 3U << 19);
}

TEST_F(StateFolderCost, AReadStopsAtItsLimitOfBytesAndAtTheEndOfTheLog) {
  OpenFolder open(disk_);
  open.change_to(backlog(0, 10));
  EXPECT_EQ(open.read("queue/in", serials(0, 10), 10, 250).size(), 3U);
  EXPECT_EQ(open.done, 3U);
  EXPECT_EQ(open.read("queue/in", serials(8, 20)).size(), 2U);
  EXPECT_EQ(open.done, 10U);
  EXPECT_TRUE(open.read("other", serials(8, 20)).empty());
}

TEST_F(StateFolderCost, ARecordThatCouldNotBeReadBackIsRefused) {
  OpenFolder open(disk_);
  open.change_to(backlog(5, 10));
  EXPECT_TRUE(fails([&] { open.change_to(backlog(4, 10)); }, ErrorCode::internal, "out of order"));
  storage::Commit commit;
  commit.queues["large"].records.push_back({.header = {.bytes = (64U << 20) + 1}});
  EXPECT_TRUE(fails([&] { open.folder->commit(commit); }, ErrorCode::internal, "too large"));
}

}  // namespace
}  // namespace troupe::test
