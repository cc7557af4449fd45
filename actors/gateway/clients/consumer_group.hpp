// A queue's consumers: who gets the next message, who gets the end of a stream, and what becomes of a message
// that comes back.
#pragma once

#include "actors/gateway/storage/queue_store.hpp"

namespace troupe::gateway {

class Consumer;
class Workers;
struct Queue;

class ConsumerGroup final : public Router, public Persistent {
 public:
  ConsumerGroup(GatewayContext& context, Workers& workers, Queue& queue);

  void add(Consumer& consumer);
  /// `closed` is false if it died.
  void remove(Consumer& consumer, bool closed);
  [[nodiscard]] const std::vector<Consumer*>& all() const { return consumers_; }
  [[nodiscard]] bool has_idle() const;
  /// Asks each for what it has only prefetched.
  void recall();
  /// A consumer has answered or asked, which may be what the queue waits for.
  void note_progress();
  void tick();

  /// Counts a delivery. The message goes to the front of the queue, or to the dead letters after its last
  /// chance.
  void retry(Entry entry, DeadLetter::Reason reason, bool in_batch);
  void reject(Entry entry);
  /// Null discards them.
  void send_dead_letters_to(Queue* queue) {
    if (std::exchange(dead_letter_queue_, queue) != queue) timed_out_.clear();
  }
  /// False if another consumer has answered for the message meanwhile.
  bool acknowledge_late(const Entry& view);

  /// A worker has ended one of its outputs, which must be synced before the next stream leaves.
  void note_output_ended() { results_ended_ = true; }
  void note_end_taken(const Consumer& consumer);
  /// A worker has ended its results. The same checkpoint stores both, so that no restart doubles that end.
  void note_results_ended(std::uint64_t process);
  /// The consumer gives a message back, so it must get the end again after that message.
  void forget_end(const Consumer& consumer);

  bool choose(const Entry& entry, Destination* same, RouteSelection& selection) override;
  End meet_end(const std::weak_ptr<Source>& source) override;
  std::span<const ActorRef<Destination>> take_end() override;
  [[nodiscard]] bool absorbs_no_result() const override { return true; }
  [[nodiscard]] bool ready_to_absorb() const override;
  void absorb(Entry entry) override;
  [[nodiscard]] BlockedBy blame(const Destination* awaited, const std::string& route) const override;

  void save(Checkpoint& /*checkpoint*/) override {}
  void on_synced() override;

  /// The source of a dynamic group, whose end waits for this queue to empty.
  std::weak_ptr<Source> waiting_source;

 private:
  /// A consumer's part in the end that is at the front of the queue.
  enum class Part : std::uint8_t { came_late, sent, taken };

  bool withdraw_dead_letter(const Entry& view);
  void dead_letter(Entry entry, DeadLetter::Reason reason);
  void note_end_passed_on();
  [[nodiscard]] std::string end_key() const;
  [[nodiscard]] bool end_was_taken() const;
  [[nodiscard]] bool is_abandoned() const;
  [[nodiscard]] bool is_due_end(const Consumer& consumer) const;
  [[nodiscard]] const Consumer* delays_end() const;
  bool may_be_late_worker(const Consumer& consumer);
  /// Asks for a sync the first time, and keeps its number in `sync`.
  bool has_synced(std::uint64_t& sync);

  GatewayContext& context_;
  Workers& workers_;
  Queue& queue_;
  QueueStore& store_;
  std::vector<Consumer*> consumers_;
  Clock::time_point last_departure_ = Clock::now();
  Queue* dead_letter_queue_ = nullptr;
  /// It has put a dead letter into a queue that was full, so it delivers no more until there is room.
  bool overfilled_dead_letters_ = false;
  /// The serials in the dead-letter queue of messages that overdue consumers may still acknowledge.
  std::map<std::uint64_t, std::uint64_t> timed_out_;

  /// Those that are not listed are due the end.
  std::map<const Consumer*, Part> parts_;
  /// The serial that was first in the queue when a consumer that had the end left, or a worker ended its
  /// results.
  std::optional<std::uint64_t> passed_on_;
  bool results_ended_ = false;
  std::uint64_t sync_before_end_ = 0;
  std::uint64_t sync_after_end_ = 0;
  /// The next stream waits for this one, which stores that the end has left. Otherwise a restart could give
  /// that end to a consumer that has begun the next stream.
  std::uint64_t sync_after_passing_ = 0;
};

}  // namespace troupe::gateway
