// Random commits on a simulated disk, with a fault at each of its operations in turn.
#include <algorithm>
#include <cerrno>

#include "messages/hash.hpp"
#include "platform/os/log.hpp"
#include "tests/platform/storage/model.hpp"
#include "transport/sim/sim_disk.hpp"

namespace troupe::test {
namespace {

enum class Fault { death, power_cut, io_error, full_disk };

class FaultyRun {
 public:
  FaultyRun(int seed, Fault fault, int faulty_operation)
      : disk(std::make_shared<sim::SimDisk>(hash_combine(seed, faulty_operation))),
        rng_(seed),
        fault_(fault),
        countdown_(faulty_operation) {
    set_log_level(LogLevel::off);
    options_.segment_bytes = rng_.pick({200, 1000, 100000});
    options_.journal_bytes = rng_.pick({300, 2000, 100000});
    disk->before_change = [this] { count_operation(); };
  }
  ~FaultyRun() { set_log_level(LogLevel::warn); }

  /// False if a recovery found a state that was never committed, or one that is too old.
  bool keeps_its_promises() {
    for (int life = 0; life < 3; ++life) {
      try {
        if (!live_once()) return false;
      } catch (const Death&) {  // NOLINT(bugprone-empty-catch): the next life checks what is left
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::system) << error.what();
      }
      const bool cut = is_dead_ ? fault_ == Fault::power_cut : rng_.chance(0.5);
      // Schedule the next death soon, so that it happens during the recovery.
      if (std::exchange(is_dead_, false)) countdown_ = rng_.below(12);
      disk->capacity = UINT64_MAX;
      if (cut) disk->cut_power();
      oldest_allowed_ = cut ? synced_ : std::max(oldest_allowed_, synced_);
    }
    disk->before_change = nullptr;
    return recover().has_value();
  }

  std::shared_ptr<sim::SimDisk> disk;
  bool has_struck = false;

 private:
  struct Death {};

  void count_operation() {
    if (is_dead_) throw Death();
    if (countdown_-- != 0) return;
    has_struck = true;
    if (fault_ == Fault::io_error) throw storage::disk_failure("write", "state", EIO);
    if (fault_ == Fault::full_disk) {
      disk->capacity = disk->used() + rng_.below(300);
      return;
    }
    is_dead_ = true;
    throw Death();
  }

  std::optional<OpenFolder> recover() {
    OpenFolder open(disk, options_);
    if (std::find(history_.begin() + oldest_allowed_, history_.end(), open.state) == history_.end())
      return {};
    history_ = {open.state};
    synced_ = oldest_allowed_ = 0;
    return open;
  }

  bool live_once() {
    std::optional<OpenFolder> open = recover();
    if (!open) return false;
    // Continue from the last live serial, as a gateway may. That reuses the serials of removed messages.
    next_serials_.clear();
    for (const auto& [name, entries] : open->state.queues) next_serials_[name] = entries.rbegin()->first + 1;
    for (int step = 0; step < 10 && !is_dead_; ++step) {
      commit(*open, random_successor(open->state), rng_.chance(0.2));
      if (!is_dead_) check_a_read(*open);
    }
    if (!is_dead_ && rng_.chance(0.5)) {
      if (rng_.chance(0.5)) commit(*open, {}, false);
      open->folder->close();
      synced_ = oldest_allowed_;
    }
    return true;
  }

  void commit(OpenFolder& open, const StoredState& next, bool sync) {
    const storage::Commit planned = commit_between(open.state, next);
    const bool has_records =
        std::ranges::any_of(planned.queues, [](const auto& queue) { return !queue.second.records.empty(); });
    history_.push_back(next);
    try {
      open.change_to(next, sync);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::system) << error.what();
      history_.pop_back();
      if (rng_.chance(0.3)) disk->capacity = UINT64_MAX;
      return;
    }
    oldest_allowed_ = std::ssize(history_) - 1;
    if (sync || has_records) synced_ = oldest_allowed_;
  }

  StoredState random_successor(StoredState state) {
    for (const char* name : {"queue/in", "очередь", "dead"}) {
      auto& entries = state.queues[name];
      const double share = rng_.pick({0.0, 0.0, 0.4, 1.0});
      std::erase_if(entries, [&](const auto&) { return rng_.chance(share); });
      for (int count = rng_.pick({0, 0, 0, 0, 0, 1, 5}); count > 0; --count) {
        next_serials_[name] += rng_.pick({0, 0, 0, 1000});
        entries[next_serials_[name]++].assign(rng_.below(150), static_cast<char>(rng_.between('a', 'z')));
      }
      if (entries.empty()) state.queues.erase(name);
    }
    const std::string key = rng_.pick({"a", "b"});
    if (rng_.chance(0.5)) state.values[key] = std::to_string(rng_.next_u64());
    if (rng_.chance(0.2)) state.values.erase(key);
    return state;
  }

  void check_a_read(OpenFolder& open) {
    for (const auto& [name, entries] : open.state.queues) {
      const std::size_t max_records = rng_.between(1, 6);
      storage::SerialSet wanted;
      std::map<std::uint64_t, std::string> expected;
      for (const auto& entry : entries) {
        if (rng_.chance(0.3)) continue;
        wanted.insert(entry.first);
        if (expected.size() < max_records) expected.insert(entry);
      }
      EXPECT_EQ(open.read(name, wanted, max_records), expected);
      if (!expected.empty()) EXPECT_EQ(open.done, expected.rbegin()->first + 1);
    }
  }

  sim::Rng rng_;
  Fault fault_;
  int countdown_;
  bool is_dead_ = false;
  storage::StateFolder::Options options_;
  std::map<std::string, std::uint64_t> next_serials_;
  /// Every state since the last recovery, including one whose commit was interrupted.
  std::vector<StoredState> history_{1};
  std::ptrdiff_t synced_ = 0;
  std::ptrdiff_t oldest_allowed_ = 0;
};

void strike_every_operation(Fault fault) {
  // With --gtest_shuffle and --gtest_repeat, each round has other seeds.
  const int first_seed = GTEST_FLAG_GET(shuffle) ? 100 * testing::UnitTest::GetInstance()->random_seed() : 0;
  for (int seed = first_seed; seed < first_seed + 12; ++seed) {
    for (int operation = 0;; ++operation) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", operation " << operation);
      FaultyRun run(seed, fault, operation);
      ASSERT_TRUE(run.keeps_its_promises());
      ASSERT_FALSE(testing::Test::HasFailure());
      if (!run.has_struck) break;
    }
  }
}

TEST(StateFolderFaults, ADeathLosesNoCommit) { strike_every_operation(Fault::death); }
TEST(StateFolderFaults, APowerCutLosesNoSyncedCommit) { strike_every_operation(Fault::power_cut); }
TEST(StateFolderFaults, AnIoErrorUndoesItsCommit) { strike_every_operation(Fault::io_error); }
TEST(StateFolderFaults, AFullDiskUndoesItsCommit) { strike_every_operation(Fault::full_disk); }

TEST(StateFolderFaults, AMissingSyncIsCaught) {
  set_log_level(LogLevel::off);
  for (const auto planted : {&sim::SimDisk::ignores_segment_syncs, &sim::SimDisk::ignores_journal_syncs}) {
    int caught = 0;
    for (int seed = 0; seed < 20; ++seed) {
      const auto disk = std::make_shared<sim::SimDisk>(seed);
      OpenFolder open(disk);
      (*disk).*planted = true;
      open.change_to(backlog(0, 3));
      disk->cut_power();
      try {
        caught += OpenFolder(disk).state != open.state;
      } catch (const Error&) {
        ++caught;
      }
    }
    EXPECT_GT(caught, 5);
  }
  set_log_level(LogLevel::warn);
}

}  // namespace
}  // namespace troupe::test
