// The checker of a simulated run of gateways (message brokers). Producers send to the first gateway of a
// Chain, workers may turn each message into a result on the way, and consumers read from the "outlets", the
// one or two queues at the far end. The clients report what they send and receive, and the fault injector
// reports each fault. From those reports alone, the oracle works out which delivery guarantees still apply,
// and fails the run if one is broken.
#pragma once

#include <array>
#include <span>

#include "messages/gateway.hpp"
#include "tests/simulation/chain.hpp"
#include "transport/sim/simulator.hpp"

namespace troupe::sim {

/// What a flush reports. A producer's flush waits until its earlier messages have been dealt with. The
/// flushed messages that are not counted here were acknowledged.
struct FlushResult {
  std::uint64_t dead_lettered = 0;
  std::uint64_t dropped = 0;
};

/// What is known about one message, from its `send` to its acknowledgement.
struct MessageRecord {
  int producer_index = 0;
  /// The index of its stream. A run sends its streams one after another, each closed by an end marker.
  int stream = 0;
  std::uint32_t bytes = 0;

  /// Its `send` has started.
  bool posted = false;
  /// Its `send` has finished.
  bool sent = false;
  /// Its producer is alive, and so could send it again.
  bool in_producer = false;
  /// When the first gateway got it. Empty if that gateway has not got it since its last restart.
  std::optional<Clock::time_point> in_gateway{};
  /// It is guaranteed to survive a power cut.
  bool durable = false;
  /// It need not arrive, because the faults have destroyed every copy that was promised. For example, both
  /// its producer and the first gateway died before it was `durable`.
  bool may_be_lost = false;

  /// How many times a worker has received it.
  int worker_deliveries = 0;
  /// A worker has acknowledged it.
  bool worked = false;
  /// A worker has reported that it produces no result, so it need not reach an outlet.
  bool has_no_result = false;
  bool rejected = false;
  // Indexed by outlet, as is `acknowledged`.
  std::array<int, 2> deliveries{};
  std::array<bool, 2> acknowledged{};
};

/// Tracks every message of a run. A message's number is its index in `messages`, and travels in its
/// descriptor's `label` field. `Numbers` are lists of such numbers, and an "end" is the marker that ends a
/// stream.
class Oracle {
 public:
  using Numbers = std::span<const std::uint32_t>;
  /// A queue of durability "crash" promises to survive its gateway's death, and also to sync each message to
  /// disk within this time.
  static constexpr Seconds sync_limit{1};

  Oracle(Simulator& simulator, const Chain& chain);

  // Reports from producers.
  void on_sent(std::uint32_t number);
  /// The gateway has reported that the message is on its disk.
  void on_synced(std::uint32_t number) { messages[number].durable = chain_.stores(); }
  void on_end_posted(int stream) { ends_posted_ = std::max(ends_posted_, stream + 1); }
  /// A producer has sent these messages again, to a restarted gateway.
  void on_reconnected(Numbers numbers);
  /// `corrupting` is true if the producer wrote invalid data to its shared memory as it died.
  void on_producer_death(Numbers numbers, bool corrupting);
  /// Checks that workers, or consumers if there are no workers, have answered all the flushed messages, and
  /// that `result` agrees with their answers.
  void on_flush(Numbers numbers, const FlushResult& result);
  /// Whether the first gateway has run since `time` without a pause, a full disk or a restart.
  [[nodiscard]] bool undisturbed_since(Clock::time_point time) const { return sync_delay_ends_ <= time; }

  // Reports from workers and consumers.
  /// A worker has received the message.
  void on_worker_delivery(const gateway::MessageDescriptor& descriptor);
  void on_message(int outlet, const gateway::MessageDescriptor& descriptor);
  /// Returns the index of the stream that this end belongs to.
  int on_end(int outlet, const gateway::MessageDescriptor& descriptor);

  // Reports of faults.
  /// `rank` is the gateway's position in the chain. `clean` is true if it stopped without an error. Any exit
  /// permits repeats. If the queues are on disk, only the first gateway's exit can excuse a loss, because a
  /// later gateway's messages are kept by the one before it until they are stored.
  void on_gateway_exit(int rank, bool clean);
  /// The gateway may be unable to sync for that long, so `sync_limit` does not apply meanwhile.
  void on_sync_delayed(int rank, Seconds duration);

  /// Describes something that should have arrived but has not. Empty if everything has.
  [[nodiscard]] std::string missing() const;
  [[nodiscard]] bool all_arrived() const;

  std::vector<MessageRecord> messages;
  int producers = 1;
  int streams = 1;

  // These flags relax the checks. The run's set-up and its faults change them.
  /// A message may be delivered more than once.
  bool may_repeat = false;
  /// One producer's messages may reach an outlet out of order.
  bool may_reorder = false;
  /// A message may be redelivered after the end of its stream. That happens if a consumer still holds the
  /// message when the end arrives, or misses the end while its acknowledgement is overdue.
  bool may_repeat_after_end = false;
  /// Whether the ends of streams can be checked. False once an end may have been lost with its producer or
  /// its queue, or sent again by a replacement producer.
  bool knows_ends = true;

 private:
  [[nodiscard]] bool is_acknowledged(const MessageRecord& message) const;
  /// Whether the message must still reach an outlet and be acknowledged.
  [[nodiscard]] bool is_awaited(const MessageRecord& message) const;
  MessageRecord& find(const gateway::MessageDescriptor& descriptor);
  void check_order(int outlet, const gateway::MessageDescriptor& descriptor);
  void allow_loss(MessageRecord& message);

  Simulator& simulator_;
  const Chain& chain_;
  /// When the first gateway's latest pause, full disk or restart ends or ended.
  Clock::time_point sync_delay_ends_;
  int ends_posted_ = 0;
  /// For each outlet, the identities of the ends that have arrived there.
  std::vector<std::vector<std::uint64_t>> ends_;
  /// For each outlet and producer, the last message that was delivered for the first time.
  std::map<std::pair<int, int>, std::uint32_t> latest_;
  /// A gateway has exited while its queues had durability "none", and so lost their messages.
  bool volatile_loss_ = false;
};

}  // namespace troupe::sim
