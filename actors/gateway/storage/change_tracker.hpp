// What a gateway has changed since its last checkpoint. The parts of a gateway note their changes here, and
// the Checkpointer decides when to write them.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>

#include "actors/gateway/storage/entry.hpp"
#include "platform/storage/state_folder.hpp"

namespace troupe::gateway {

class ChangeTracker;

/// The state of a gateway at one moment, as far as it differs from the last checkpoint.
struct Checkpoint {
  storage::Commit commit;
  /// It has the messages that are not in the log yet. Otherwise it is a snapshot, which leaves them out.
  bool with_messages = false;
  /// Keeps the bytes that the commit points to.
  std::vector<Entry> views;
  /// By log, the ends that it has and that have left by a route.
  std::map<std::string, storage::SerialSet> moved_ends;
};

/// A part of the gateway that has state to keep across a restart.
class Persistent {
 public:
  explicit Persistent(ChangeTracker& changes) : changes_(changes) {}
  Persistent(const Persistent&) = delete;
  Persistent& operator=(const Persistent&) = delete;
  virtual ~Persistent();

  void mark_changed() {
    if (!changed_) [[unlikely]]
      enlist();
  }

  /// It may be called again before the checkpoint is written, and then replaces what it saved.
  virtual void save(Checkpoint& checkpoint) = 0;
  /// What it saved last would now survive the gateway's death.
  virtual void on_committed() {}
  /// What was last committed would now survive a power cut.
  virtual void on_synced() {}

 protected:
  ChangeTracker& changes_;

 private:
  friend ChangeTracker;
  void enlist();

  bool changed_ = false;
  /// Orders the parts the same way in every run.
  std::uint64_t number_ = 0;
};

class ChangeTracker {
 public:
  // Values are small JSON objects that the journal keeps under keys such as "group-merge/NAME".

  /// Null if there is none.
  [[nodiscard]] nlohmann::json value(const std::string& key) const;
  /// A gateway that stops with only values that do not `matter`, and no messages, leaves no files.
  void set_value(const std::string& key, nlohmann::json value, bool matters);
  void erase_value(const std::string& key);
  [[nodiscard]] const std::map<std::string, std::string>& values() const { return values_; }
  void recover_values(const std::map<std::string, std::string>& values) { values_ = values; }
  void erase_values_unless_one_matters();
  /// The next checkpoint empties this log.
  void erase_log(const std::string& key) { erased_logs_.insert(key); }

  /// Asks for a synced checkpoint at once. Gives the number to ask `synced` about.
  std::uint64_t request_sync() { return sync_wanted_ = checkpoints_ + 1; }
  [[nodiscard]] bool synced(std::uint64_t number) const { return last_synced_ >= number; }

  /// It is synced or, if the disk had no room for that, the acknowledgements in it are.
  [[nodiscard]] bool acknowledgements_synced(std::uint64_t number) const {
    return synced(number) || last_acknowledged_ >= number;
  }

  // Entries that are in a stored queue but not in its log are "unsaved". They are counted by whether they
  // came before or after the last snapshot, so that the Checkpointer sees when that snapshot needs none of
  // them.

  void add_unsaved(Entry& entry) {
    if (entry.epoch > saved_epoch_) return;
    entry.epoch = epoch_;
    ++after_snapshot_;
    ++arrivals_;
  }
  void add_copy(const Entry& copy) {
    if (copy.epoch > saved_epoch_) ++(copy.epoch == epoch_ ? after_snapshot_ : before_snapshot_);
  }
  void remove_unsaved(Entry& entry) {
    if (entry.epoch > saved_epoch_) --(entry.epoch == epoch_ ? after_snapshot_ : before_snapshot_);
    entry.epoch = 0;
  }
  /// The entry has changed other state, such as a merge's position. A snapshot from before
  /// that change must not leave the entry out.
  void note_effect(const Entry& entry) {
    if (entry.epoch > saved_epoch_ && entry.epoch != epoch_) snapshot_outdated_ = true;
  }

  /// The same, for an effect that only sending the message again could repeat.
  void note_result(const Entry& entry) {
    note_effect(entry);
    entry.keep_at_producer();
  }

  /// Producers and links must wait, since the disk has failed or is behind.
  [[nodiscard]] bool congested() const { return !disk_error.empty() || behind(); }
  [[nodiscard]] bool behind() const { return before_snapshot_ + after_snapshot_ >= max_unsaved; }

  // Reasons to hurry, which the Checkpointer clears.
  /// A message has come to a queue that nobody reads, so there is no use in waiting.
  bool backlog_grows = false;
  /// A producer waits for room in its pool, which a checkpoint would free.
  bool pool_is_full = false;
  /// Another gateway waits for a sync.
  bool peer_waits = false;

  /// Why the last checkpoint failed; empty if it did not.
  std::string disk_error;

 private:
  friend Persistent;
  friend class Checkpointer;
  using Parts = std::map<std::uint64_t, Persistent*>;

  static constexpr std::uint64_t max_unsaved = 131'072;

  [[nodiscard]] bool has_news() const {
    return !changed_.empty() || !changed_keys_.empty() || !erased_logs_.empty();
  }
  void save(Checkpoint& checkpoint);
  void save_values(Checkpoint& checkpoint);
  void announce(bool synced);

  std::map<std::string, std::string> values_;
  std::set<std::string> changed_keys_;
  std::set<std::string> erased_logs_;
  std::uint64_t last_part_ = 0;
  Parts changed_;
  /// In the checkpoint that is not written yet.
  Parts saved_;
  Parts unsynced_;

  /// Counts those that have messages, since only they answer `request_sync`.
  std::uint64_t checkpoints_ = 0;
  std::uint64_t sync_wanted_ = 0;
  std::uint64_t last_synced_ = 0;
  std::uint64_t last_acknowledged_ = 0;

  std::uint64_t epoch_ = 1;
  std::uint64_t saved_epoch_ = 0;
  std::uint64_t before_snapshot_ = 0;
  std::uint64_t after_snapshot_ = 0;
  bool snapshot_outdated_ = false;
  std::uint64_t arrivals_ = 0;
};

}  // namespace troupe::gateway
