#include <gmock/gmock.h>

#include "platform/os/log.hpp"
#include "platform/storage/frame.hpp"
#include "tests/platform/storage/model.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/files.hpp"
#include "transport/sim/sim_disk.hpp"

namespace troupe::test {
namespace {

using Files = std::map<std::string, std::string>;
using testing::HasSubstr;

/// Two segments in a real folder, with serials 0 to 2 and 3 to 5.
class DamagedFolder : public testing::Test {
 protected:
  DamagedFolder() {
    OpenFolder open(disk_, {.segment_bytes = 500});
    open.change_to(backlog(0, 4));
    open.change_to(backlog(0, 6));
  }

  static std::uint64_t offset_of(int record) { return 40 + 164 * record; }

  Files files() {
    Files all;
    for (const std::string& file : disk_->list()) {
      all[file].resize(disk_->size(file));
      disk_->read(file, 0, all[file]);
    }
    return all;
  }

  void flip(const std::string& file, std::uint64_t offset) {
    disk_->write(file, offset, std::string(1, static_cast<char>(~files()[file].at(offset))));
  }

  /// Checks that the folder opens with all but the `lost` serials. Returns what was logged.
  std::string expect_to_open_without(const std::vector<int>& lost, bool skip) {
    StoredState expected = backlog(0, 6);
    for (const int serial : lost) expected.queues["queue/in"].erase(serial);
    testing::internal::CaptureStderr();
    EXPECT_NO_THROW({
      OpenFolder open(disk_, {.skip_damage = skip});
      EXPECT_EQ(open.state, expected);
      expected.queues["queue/in"][6] = "later";
      open.change_to(expected);
      EXPECT_EQ(OpenFolder(disk_, {.skip_damage = skip}).state, expected);
    });
    return testing::internal::GetCapturedStderr();
  }

  void expect_damage(const std::string& file, std::uint64_t offset, const std::vector<int>& lost) {
    const std::string place = disk_->path_of(file) + " is damaged at offset " + std::to_string(offset) + ":";
    const Files before = files();
    EXPECT_TRUE(fails([&] { const OpenFolder open(disk_); }, ErrorCode::invalid_argument, place));
    EXPECT_TRUE(
        fails([&] { const OpenFolder open(disk_); }, ErrorCode::invalid_argument, R"("on_damage": "skip")"));
    EXPECT_EQ(files(), before);
    EXPECT_THAT(expect_to_open_without(lost, true), HasSubstr(place));
  }

  Folder scratch_;
  std::shared_ptr<storage::Disk> disk_ = storage::open_disk(scratch_.path("state"));
  const std::string older_ = storage::file_name(1);
  const std::string newest_ = storage::file_name(2);
};

TEST_F(DamagedFolder, InAPayload) {
  flip(older_, offset_of(1) + 100);
  expect_damage(older_, offset_of(1), {1});
}

TEST_F(DamagedFolder, InALength) {
  flip(older_, offset_of(0) + 2);
  expect_damage(older_, offset_of(0), {0});
}

TEST_F(DamagedFolder, InTheLastRecord) {
  flip(newest_, offset_of(2) + 100);
  expect_damage(newest_, offset_of(2), {5});
}

TEST_F(DamagedFolder, InASegmentsHeader) {
  flip(older_, 9);
  expect_damage(older_, 0, {});
}

TEST_F(DamagedFolder, ByAMissingSegment) {
  disk_->remove(older_);
  expect_damage(older_, 0, {0, 1, 2});
}

TEST_F(DamagedFolder, ByAShortenedOlderSegment) {
  disk_->truncate(older_, offset_of(2) + 50);
  expect_damage(older_, offset_of(2), {2});
}

TEST_F(DamagedFolder, ByTheLossOfMoreThanTheLastRecord) {
  disk_->truncate(newest_, offset_of(1));
  expect_damage(newest_, offset_of(1), {4, 5});
}

TEST_F(DamagedFolder, ByAMissingJournal) {
  disk_->remove("journal");
  expect_damage("journal", 0, {});
}

TEST_F(DamagedFolder, InTheJournal) {
  flip("journal", 43);
  expect_damage("journal", 42, {});
}

TEST_F(DamagedFolder, ATornLastRecordIsCutOff) {
  disk_->truncate(newest_, offset_of(3) - 1);
  EXPECT_THAT(expect_to_open_without({5}, false),
              HasSubstr(newest_ + " ends in a torn record at offset 368"));
}

TEST_F(DamagedFolder, WhatWasNeverCommittedIsCutOff) {
  disk_->write("journal", disk_->size("journal"), "torn");
  disk_->write(older_, offset_of(3), "torn");
  disk_->create(storage::file_name(9));
  EXPECT_THAT(expect_to_open_without({}, false), HasSubstr("journal ends in a torn record at offset"));
  EXPECT_EQ(disk_->size(older_), offset_of(3));
  EXPECT_FALSE(files().contains(storage::file_name(9)));
}

TEST_F(DamagedFolder, AfterItWasOpened) {
  OpenFolder strict(disk_);
  OpenFolder lenient(disk_, {.skip_damage = true});
  flip(older_, offset_of(1) + 100);
  disk_->remove(newest_);
  EXPECT_TRUE(
      fails([&] { strict.read("queue/in", serials(0, 6)); }, ErrorCode::invalid_argument, "offset 204"));
  EXPECT_THAT(lenient.read("queue/in", serials(0, 6)),
              testing::ElementsAre(testing::Key(0), testing::Key(2)));
  EXPECT_EQ(lenient.done, 6U);
}

TEST_F(DamagedFolder, ALaterVersionIsNeverSkipped) {
  for (const std::uint64_t number : {0, 2}) {
    disk_->write(storage::file_name(number), 0, storage::file_header(number, 2));
    EXPECT_TRUE(fails([&] { const OpenFolder open(disk_, {.skip_damage = true}); },
                      ErrorCode::invalid_argument, "upgrade Troupe"));
    disk_->write(storage::file_name(number), 0, storage::file_header(number));
  }
}

TEST_F(DamagedFolder, NoFlippedByteChangesTheStateInSilence) {
  set_log_level(LogLevel::off);
  const Files intact = files();
  for (const auto& [name, bytes] : intact) {
    for (std::size_t offset = 0; offset < bytes.size(); ++offset) {
      SCOPED_TRACE(name + " at " + std::to_string(offset));
      const auto copy = std::make_shared<sim::SimDisk>(1);
      for (const auto& [file, content] : intact) copy->put(file, content);
      copy->write(name, offset, std::string(1, static_cast<char>(bytes[offset] ^ 1)));
      // Only damage to the journal's last record, which says that the rest was synced, may be mistaken for a
      // torn write.
      const bool may_be_torn = name == "journal" && offset >= bytes.size() - 26;
      ASSERT_EQ(error_of([&] { const OpenFolder open(copy); }).has_value(), !may_be_torn);
      OpenFolder open(copy, {.skip_damage = true});
      ASSERT_GE(open.state.queues["queue/in"].size(), name == "journal" ? 6U : 5U);
    }
  }
  set_log_level(LogLevel::warn);
}

}  // namespace
}  // namespace troupe::test
