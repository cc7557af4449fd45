// The competing consumers of one queue. Its end-of-stream logic is in consumer_group_ends.cpp.
#pragma once

#include "actors/gateway/storage/queue_store.hpp"

namespace troupe::gateway {

class Consumer;
class Workers;
struct Queue;

/// The Router between a queue and its consumers. It gives each message to the least loaded consumer, and
/// requeues or dead-letters the messages that come back. It sends the end of a stream to every consumer, and
/// holds the next stream back until they are done with this one.
///
/// A worker is a consumer whose process also produces to another queue, its output. See workers.hpp.
class ConsumerGroup final : public Router, public Persistent {
 public:
  ConsumerGroup(GatewayContext& context, Workers& workers, Queue& queue);

  void add(Consumer& consumer);
  /// `closed` is false if the consumer died instead of closing.
  void remove(Consumer& consumer, bool closed);
  [[nodiscard]] const std::vector<Consumer*>& all() const { return consumers_; }
  [[nodiscard]] bool has_idle() const;
  /// Asks every consumer to give back the messages that it has only prefetched.
  void recall();
  /// Wakes the sources that may be waiting for a consumer to answer or to call `receive`.
  void note_progress();
  void tick();

  /// Counts a failed delivery, and puts the message back in the queue. After `max_deliveries` the message is
  /// dead-lettered instead, unless it failed as part of a batch.
  void retry(Entry entry, DeadLetter::Reason reason, bool in_batch);
  /// Dead-letters the message at once.
  void reject(Entry entry);
  /// Sets the dead-letter queue. With null, dead letters are dropped.
  void send_dead_letters_to(Queue* queue) {
    if (std::exchange(dead_letter_queue_, queue) != queue) timed_out_.clear();
  }
  /// Applies an overdue consumer's acknowledgement, wherever the message is now. Returns false if that is too
  /// late, as when another consumer has answered for it.
  bool acknowledge_late(const Entry& view);

  /// A worker has ended the stream of one of its outputs. That must be synced before this queue's next stream
  /// starts.
  void note_output_ended() { results_ended_ = true; }
  /// The consumer's program has received the end of the stream.
  void note_end_taken(const Consumer& consumer);
  /// A worker has ended the stream of this queue's only output. One checkpoint stores that together with the
  /// fact that this queue's end was forwarded, so that a restart cannot forward the end twice.
  void note_results_ended(std::uint64_t process);
  /// The consumer has given a message back, so it must get the end again after that message.
  void forget_end(const Consumer& consumer);

  bool choose(const Entry& entry, Destination* batch_destination, RouteSelection& selection) override;
  End check_end(const std::weak_ptr<Source>& source) override;
  std::span<const ActorRef<Destination>> commit_end() override;
  [[nodiscard]] bool absorbs_no_result() const override { return true; }
  [[nodiscard]] bool ready_to_absorb() const override;
  void absorb(Entry entry) override;
  [[nodiscard]] BlockedBy blocked_by(const Destination* awaited, const std::string& route) const override;

  void save(Checkpoint& /*checkpoint*/) override {}
  void on_synced() override;

  /// The source that feeds a dynamic group, if its end of stream waits for this member queue to empty.
  std::weak_ptr<Source> waiting_source;

 private:
  /// How far a consumer has got with the end that is at the front of the queue. One that `joined_late`
  /// normally skips this end, and waits for the next stream.
  enum class EndProgress : std::uint8_t { joined_late, sent, taken };

  bool withdraw_dead_letter(const Entry& view);
  void dead_letter(Entry entry, DeadLetter::Reason reason);
  void note_end_forwarded();
  [[nodiscard]] std::string end_key() const;
  [[nodiscard]] bool end_was_taken() const;
  [[nodiscard]] bool is_abandoned() const;
  [[nodiscard]] bool needs_end(const Consumer& consumer) const;
  /// A consumer that keeps the end from leaving the queue, or null.
  [[nodiscard]] const Consumer* end_blocker() const;
  bool may_be_late_worker(const Consumer& consumer);
  /// Returns true once a sync has finished. If `sync` is 0, it first requests one and stores its number
  /// there.
  bool has_synced(std::uint64_t& sync);

  GatewayContext& context_;
  Workers& workers_;
  Queue& queue_;
  QueueStore& store_;
  std::vector<Consumer*> consumers_;
  Clock::time_point last_departure_ = Clock::now();
  Queue* dead_letter_queue_ = nullptr;
  /// A dead letter has overfilled the dead-letter queue, so nothing is delivered until that queue has room.
  bool overfilled_dead_letters_ = false;
  /// For timed-out messages that an overdue consumer may still acknowledge: their serial (position) in this
  /// queue, mapped to their serial in the dead-letter queue.
  std::map<std::uint64_t, std::uint64_t> timed_out_;

  /// A consumer that is not listed has yet to be sent the end.
  std::map<const Consumer*, EndProgress> end_progress_;
  /// The serial that was at the front of the queue when a consumer left after taking the end, or when a
  /// worker ended its output. While that entry is still at the front, its end counts as taken.
  std::optional<std::uint64_t> forwarded_end_;
  bool results_ended_ = false;
  /// The numbers of the syncs that must finish before consumers get the end, and before the end leaves the
  /// queue.
  std::uint64_t sync_before_end_ = 0;
  std::uint64_t sync_after_end_ = 0;
  /// The next stream waits for this sync, which stores that the end has left. Otherwise a restart could give
  /// the old end to a consumer that has begun the next stream.
  std::uint64_t sync_after_passing_ = 0;
};

}  // namespace troupe::gateway
