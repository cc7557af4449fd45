// Tracks what a gateway (Troupe's message broker) has changed since its last checkpoint, which is a write of
// its whole state at one instant. The parts of the gateway record their changes here, and the Checkpointer
// decides when to write them. All of this runs on the gateway's thread.
//
// On disk, each queue has a log of messages, and the journal has all other state. A checkpoint is committed
// once it would survive a crash of the process, and synced once it would survive a power cut.
//
// A snapshot is a checkpoint that leaves out the messages that are not in a log yet. Say that A and B are
// waiting when it is taken. The snapshot is held back until consumers have finished both. It is then correct
// as it is, and A and B are never written. If they linger, a checkpoint with messages replaces it. An Entry
// is a reference to a message.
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
  /// The log records and journal values to write.
  storage::Commit commit;
  /// Whether the checkpoint includes the messages that are not in a log yet. One without them is a snapshot.
  bool with_messages = false;
  /// Keeps alive the message bytes that `commit` points to.
  std::vector<Entry> views;
  /// For each log, the serials (positions) of end-of-stream markers that have moved on to another queue. On a
  /// full disk, the Checkpointer first makes room with a separate write that only deletes finished records.
  /// That write must keep these markers, because their new place is not stored yet.
  std::map<std::string, storage::SerialSet> moved_ends;
};

/// The base class of every part of the gateway that has state to keep across a restart.
class Persistent {
 public:
  explicit Persistent(ChangeTracker& changes) : changes_(changes) {}
  Persistent(const Persistent&) = delete;
  Persistent& operator=(const Persistent&) = delete;
  virtual ~Persistent();

  /// Asks to have `save` called for the next checkpoint.
  void mark_changed() {
    if (!changed_) [[unlikely]]
      add_to_changed();
  }

  /// Adds the part's state to the checkpoint. It may be called again before the checkpoint is written, and
  /// must then replace what it added.
  virtual void save(Checkpoint& checkpoint) = 0;
  /// Called when the state that was saved last is committed.
  virtual void on_committed() {}
  /// Called when the state that was committed last is synced.
  virtual void on_synced() {}

 protected:
  ChangeTracker& changes_;

 private:
  friend ChangeTracker;
  void add_to_changed();

  bool changed_ = false;
  /// Orders the parts without using their addresses, so that a simulation is repeatable.
  std::uint64_t id_ = 0;
};

/// One for each gateway. It holds the changed parts, the journal's values, and the counts from which the
/// Checkpointer decides what kind of checkpoint to write.
class ChangeTracker {
 public:
  // Values are small JSON objects that the journal keeps under keys such as "group-merge/NAME".

  /// Returns a JSON null if the key has no value.
  [[nodiscard]] nlohmann::json value(const std::string& key) const;
  /// `value` must be an object. It is `essential` if the next run needs it even when all queues are empty. A
  /// gateway that stops with no messages and no essential value leaves no files behind.
  void set_value(const std::string& key, nlohmann::json value, bool essential);
  void erase_value(const std::string& key);
  [[nodiscard]] const std::map<std::string, std::string>& values() const { return values_; }
  /// Installs the values that were read from the journal at startup.
  void recover_values(const std::map<std::string, std::string>& values) { values_ = values; }
  void erase_values_if_none_essential();
  /// The next checkpoint empties this log.
  void erase_log(const std::string& key) { erased_logs_.insert(key); }

  /// Requests a synced checkpoint with messages as soon as possible. Returns its number, to pass to `synced`.
  std::uint64_t request_sync() { return sync_wanted_ = checkpoints_ + 1; }
  [[nodiscard]] bool synced(std::uint64_t number) const { return last_synced_ >= number; }

  /// True if that checkpoint is synced or, on a full disk, if at least its deletion of finished records is.
  [[nodiscard]] bool acknowledgements_synced(std::uint64_t number) const {
    return synced(number) || last_acknowledged_ >= number;
  }

  // An entry is "unsaved" while it is in a stored queue but not in that queue's log. Each is stamped with the
  // epoch (see `epoch_`) of its arrival, and counted as from before or after the last snapshot. An entry that
  // moves between queues keeps its stamp, and is counted only once.

  void add_unsaved(Entry& entry) {
    if (entry.epoch > saved_epoch_) return;
    entry.epoch = epoch_;
    ++after_snapshot_;
    ++arrivals_;
  }
  /// Counts another reference to an unsaved message, made because the message takes several routes.
  void add_copy(const Entry& copy) {
    if (copy.epoch > saved_epoch_) ++(copy.epoch == epoch_ ? after_snapshot_ : before_snapshot_);
  }
  void remove_unsaved(Entry& entry) {
    if (entry.epoch > saved_epoch_) --(entry.epoch == epoch_ ? after_snapshot_ : before_snapshot_);
    entry.epoch = 0;
  }
  /// Records that the entry has changed other stored state, such as the position of a merge (which puts
  /// messages in order). If the entry is unsaved and older than the held snapshot, that snapshot has neither
  /// the entry nor its effect, and so must not be written.
  void note_effect(const Entry& entry) {
    if (entry.epoch > saved_epoch_ && entry.epoch != epoch_) snapshot_outdated_ = true;
  }

  /// As `note_effect`, for an effect that a restart could repeat only from the message's bytes, such as a
  /// result that a consumer computed from it. So the producer must keep the bytes until a checkpoint covers
  /// them.
  void note_result(const Entry& entry) {
    note_effect(entry);
    entry.keep_at_producer();
  }

  /// Producers and other gateways must wait before they send more, because the disk has failed or is behind.
  [[nodiscard]] bool congested() const { return !disk_error.empty() || disk_is_behind(); }
  [[nodiscard]] bool disk_is_behind() const { return before_snapshot_ + after_snapshot_ >= max_unsaved; }

  /// The next three flags ask for an early checkpoint, and the Checkpointer clears them.
  ///
  /// A message has arrived in a queue that nobody reads, so waiting for consumers is pointless.
  bool backlog_grows = false;
  /// A producer's shared memory is full of messages that it keeps only until a checkpoint covers them.
  bool pool_is_full = false;
  /// Another gateway waits for a sync.
  bool peer_waits = false;

  /// Why the last checkpoint failed. Empty if it succeeded.
  std::string disk_error;

 private:
  friend Persistent;
  friend class Checkpointer;
  using Parts = std::map<std::uint64_t, Persistent*>;

  static constexpr std::uint64_t max_unsaved = 131'072;

  [[nodiscard]] bool has_changes() const {
    return !changed_.empty() || !changed_keys_.empty() || !erased_logs_.empty();
  }
  void save(Checkpoint& checkpoint);
  void save_values(Checkpoint& checkpoint);
  /// Tells the saved parts that their checkpoint is committed and, if `synced`, that it is synced too.
  void notify_parts(bool synced);

  std::map<std::string, std::string> values_;
  std::set<std::string> changed_keys_;
  std::set<std::string> erased_logs_;
  std::uint64_t last_id_ = 0;
  Parts changed_;
  /// The parts that are in the checkpoint that has not been committed yet.
  Parts saved_;
  /// The parts whose state is committed, and that still await `on_synced`.
  Parts unsynced_;

  /// Counts the checkpoints with messages, because only those answer `request_sync`.
  std::uint64_t checkpoints_ = 0;
  /// The number of the last checkpoint that `request_sync` asked for.
  std::uint64_t sync_wanted_ = 0;
  std::uint64_t last_synced_ = 0;
  /// The last checkpoint whose deletions were synced on their own. See `acknowledgements_synced`.
  std::uint64_t last_acknowledged_ = 0;

  /// The current epoch, which goes up with each snapshot or checkpoint. An entry with this stamp arrived
  /// after the last snapshot. One with a stamp up to `saved_epoch_` is in a checkpoint with messages, or is
  /// not counted (0). Any stamp in between is of an unsaved entry from before the last snapshot.
  std::uint64_t epoch_ = 1;
  std::uint64_t saved_epoch_ = 0;
  /// The unsaved entries from before and after the last snapshot.
  std::uint64_t before_snapshot_ = 0;
  std::uint64_t after_snapshot_ = 0;
  /// Set by `note_effect`.
  bool snapshot_outdated_ = false;
  /// The entries that became unsaved in this epoch.
  std::uint64_t arrivals_ = 0;
};

}  // namespace troupe::gateway
