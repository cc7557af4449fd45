// What a producer's `flush` needs to know. A producer's messages form generations, with a new one after each
// flush, and each message carries its generation through routes, logs and channels. A gateway keeps one Tally
// for each generation, whatever the number of its messages.
#pragma once

#include <optional>

#include "actors/gateway/storage/change_tracker.hpp"

namespace troupe::gateway {

struct FlushKey {
  auto operator<=>(const FlushKey&) const = default;

  std::uint64_t owner = 0;
  std::uint32_t generation = 0;
};

struct FailureCounts {
  std::uint64_t dead_lettered = 0;
  std::uint64_t dropped = 0;
};

/// What is known of a generation's messages beyond one channel.
struct DownstreamProgress {
  /// Of the last one that was sent.
  std::uint64_t serial = 0;
  /// Those that were sent since the other gateway last said that all had settled.
  std::uint64_t unsettled = 0;
  FailureCounts failures;
};

class FlushTracker final : public FlushCounts, public Persistent {
 public:
  FlushTracker(ChangeTracker& changes, const FlushKey& identity) : Persistent(changes), key(identity) {}

  /// Null if no flush can wait for the entry.
  static FlushTracker* of(const Entry& entry) {
    auto* const tally = static_cast<FlushTracker*>(entry.tally());
    // A dead letter has met its fate.
    return tally != nullptr && !tally->forgotten && entry.source == 0 ? tally : nullptr;
  }

  /// Copies of one message count once, by the worst of their fates.
  void count(const Entry& entry, Disposition disposition);
  /// It was acknowledged after all. A message with copies keeps its count, since another may have failed too.
  void withdraw_dead_letter(const Entry& entry);
  void save(Checkpoint& checkpoint) override;
  void on_committed() override;
  [[nodiscard]] std::string value_key() const;

  const FlushKey key;
  /// The channel that its messages came by. Empty if their producer is this gateway's.
  std::string upstream;
  /// Its entries that are only in each store's log.
  std::map<const QueueStore*, std::uint64_t> on_disk;
  /// The lowest serial among them. Records below it are from before the tally was forgotten and opened again.
  std::map<const QueueStore*, std::uint64_t> first_on_disk;
  /// By the channel that its messages went on by.
  std::map<std::string, DownstreamProgress> channels;
  FailureCounts failures;
  /// Its producer lets go of messages that a checkpoint has covered, and so cannot tell when they are lost.
  bool trusts_checkpoints = true;
  /// Some of its messages went to a queue that stores nothing.
  bool at_risk = false;
  bool forgotten = false;

 private:
  std::map<std::uint32_t, Disposition> failed_copies_;
  bool saved_as_at_risk_ = false;
};

class FlushTrackers {
 public:
  /// Sends a note by the channel of that name.
  using SendNote = std::function<void(const std::string& channel, const FlushNote& note)>;

  explicit FlushTrackers(ChangeTracker& changes) : changes_(changes) {}

  void recover();
  /// It stays until a tick after it is forgotten.
  FlushTracker& open(const FlushKey& key);
  /// Null if it is unknown or forgotten.
  FlushTracker* find(const FlushKey& key);

  /// Empty while a message of that generation has not met its fate, here or beyond a channel.
  std::optional<FailureCounts> outcome(const FlushKey& key);
  void forget(const FlushKey& key);
  void forget_owner(std::uint64_t owner);
  /// Frees those that are forgotten and unused, and asks other gateways about the rest.
  void tick();

  template <class Visit>
  void for_each(Visit visit) {
    for (auto& [key, tally] : tallies_) {
      if (!tally.forgotten) visit(tally);
    }
  }

  SendNote send_note;

 private:
  ChangeTracker& changes_;
  std::map<FlushKey, FlushTracker> tallies_;
  std::vector<FlushKey> forgotten_;
};

}  // namespace troupe::gateway
