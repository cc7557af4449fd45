// The gateway's bookkeeping for `Producer::flush`, which waits until every earlier message has settled. A
// message has settled once it is acknowledged, dead-lettered (moved to the queue for failed messages) or
// dropped.
//
// The messages that a producer sends between two flushes form a generation. Each message carries its
// generation from queue to queue, to disk, and over channels to other gateways. A gateway keeps only a few
// counters per generation, and nothing per message. The counters survive a restart in the journal, the
// key-value part of the gateway's state on disk.
#pragma once

#include <optional>

#include "actors/gateway/storage/change_tracker.hpp"

namespace troupe::gateway {

/// Identifies one generation of one producer.
struct FlushKey {
  auto operator<=>(const FlushKey&) const = default;

  /// The producer's id or, for messages from another gateway, a hash of that id and the channel.
  std::uint64_t owner = 0;
  std::uint32_t generation = 0;
};

/// The messages of a generation that settled without being acknowledged.
struct FailureCounts {
  std::uint64_t dead_lettered = 0;
  std::uint64_t dropped = 0;
};

/// What this gateway knows of a generation's messages that it has sent over one gateway channel.
struct DownstreamProgress {
  /// The channel's number for the last message that was sent. A report that covers fewer is ignored.
  std::uint64_t serial = 0;
  /// The messages sent since the other gateway last reported that all had settled.
  std::uint64_t unsettled = 0;
  FailureCounts failures;
};

/// The counters of one generation on this gateway. The base class FlushCounts counts its entries (references
/// to messages) that are in memory and unsettled.
class FlushTracker final : public FlushCounts, public Persistent {
 public:
  FlushTracker(ChangeTracker& changes, const FlushKey& identity) : Persistent(changes), key(identity) {}

  /// Returns the entry's tracker, or null if no flush can be waiting for the entry.
  static FlushTracker* of(const Entry& entry) {
    auto* const tracker = static_cast<FlushTracker*>(entry.tracker());
    // A dead letter has already been counted as settled.
    return tracker != nullptr && !tracker->forgotten && entry.source == 0 ? tracker : nullptr;
  }

  /// Counts a message that was dead-lettered or dropped. A message that was routed to several queues counts
  /// once, by the worst outcome of its copies.
  void count(const Entry& entry, Disposition disposition);
  /// Undoes the count of a dead letter that was acknowledged late. A message with copies stays counted,
  /// because another copy may have failed too.
  void withdraw_dead_letter(const Entry& entry);
  void save(Checkpoint& checkpoint) override;
  void on_committed() override;
  /// The tracker's key in the journal.
  [[nodiscard]] std::string value_key() const;

  const FlushKey key;
  /// The channel that the messages arrived by. Empty if their producer is a client of this gateway.
  std::string upstream;
  /// For each queue, the number of the generation's entries that are only in the queue's log on disk. The
  /// pointers are only compared.
  std::map<const QueueStore*, std::uint64_t> on_disk;
  /// For each queue, the lowest serial (position in the queue) among the entries in `on_disk`. A generation
  /// can be forgotten and then tracked again. The log may hold older records with the same key, and reading
  /// those back must not lower the count.
  std::map<const QueueStore*, std::uint64_t> first_on_disk;
  /// By the name of each channel that the messages left by.
  std::map<std::string, DownstreamProgress> channels;
  FailureCounts failures;
  /// True if the producer sends to a queue that is stored on disk. It then discards each message once a
  /// checkpoint covers it, and cannot tell if a restart loses the message in a later queue. `at_risk` handles
  /// that case.
  bool trusts_checkpoints = true;
  /// Some such messages went on to a queue that is only in memory. While this is set, the journal counts all
  /// of `entries` as dropped, which is right if the gateway restarts. The counters in memory are unaffected.
  bool at_risk = false;
  /// No flush will ask about this generation any more.
  bool forgotten = false;

 private:
  /// The worst outcome so far of each message that has copies, by the producer's sequence number.
  std::map<std::uint32_t, Disposition> failed_copies_;
  /// The last save counted messages as dropped in advance, so the tracker must be saved again.
  bool saved_as_at_risk_ = false;
};

/// Owns all FlushTracker objects of one gateway.
class FlushTrackers {
 public:
  /// Sends a note to the gateway at the other end of the named channel.
  using SendNote = std::function<void(const std::string& channel, const FlushNote& note)>;

  explicit FlushTrackers(ChangeTracker& changes) : changes_(changes) {}

  /// Recreates the trackers that the journal has, at startup.
  void recover();
  /// Finds or creates a tracker. The reference stays valid at least until the first call of `tick` after
  /// `forget`.
  FlushTracker& open(const FlushKey& key);
  /// Returns null if the generation is unknown or forgotten.
  FlushTracker* find(const FlushKey& key);

  /// Returns the generation's failures once all its messages have settled, here and on other gateways. Until
  /// then it returns nothing. If no message is left here, it also asks the other gateways about theirs. An
  /// unknown generation counts as settled, with no failures.
  std::optional<FailureCounts> outcome(const FlushKey& key);
  /// Stops tracking a generation, and tells the gateways that its messages went to.
  void forget(const FlushKey& key);
  /// Forgets all generations of a producer that has left.
  void forget_owner(std::uint64_t owner);
  /// The periodic work. Frees forgotten trackers that no message refers to, and asks other gateways about the
  /// generations that went to them.
  void tick();

  template <class Visit>
  void for_each(Visit visit) {
    for (auto& [key, tracker] : trackers_) {
      if (!tracker.forgotten) visit(tracker);
    }
  }

  /// Set by the Gateway actor when it opens.
  SendNote send_note;

 private:
  ChangeTracker& changes_;
  std::map<FlushKey, FlushTracker> trackers_;
  std::vector<FlushKey> forgotten_;
};

}  // namespace troupe::gateway
