// Knows what every client has sent and seen, and what the faults so far leave of the gateways' promises. It
// fails the run when one is broken. It reads nothing from inside a gateway.
#pragma once

#include <array>
#include <span>

#include "messages/gateway.hpp"
#include "tests/simulation/chain.hpp"
#include "transport/sim/simulator.hpp"

namespace troupe::sim {

/// A flush takes the rest of its messages for acknowledged.
struct FlushResult {
  std::uint64_t dead_lettered = 0;
  std::uint64_t dropped = 0;
};

/// One message, from its `send` to its acknowledgement.
struct MessageRecord {
  int producer_index = 0;
  int stream = 0;
  std::uint32_t bytes = 0;

  bool posted = false;
  /// Its `send` has finished.
  bool sent = false;
  /// Its producer lives, and so could send it again.
  bool in_producer = false;
  /// Since when the running gateway has had it.
  std::optional<Clock::time_point> in_gateway{};
  /// It was promised to survive a power cut.
  bool durable = false;
  /// The faults went beyond what its durability covers, so it need not arrive.
  bool may_be_lost = false;

  int jobs = 0;
  /// A worker has acknowledged it.
  bool worked = false;
  bool has_no_result = false;
  bool rejected = false;
  // By outlet.
  std::array<int, 2> deliveries{};
  std::array<bool, 2> acknowledged{};
};

class Oracle {
 public:
  using Numbers = std::span<const std::uint32_t>;
  /// For a queue of durability "crash".
  static constexpr Seconds sync_limit{1};

  Oracle(Simulator& simulator, const Chain& chain);

  // From producers.
  void on_sent(std::uint32_t number);
  void on_synced(std::uint32_t number) { messages[number].durable = chain_.stores(); }
  void on_end_posted(int stream) { ends_posted_ = std::max(ends_posted_, stream + 1); }
  void on_reconnected(Numbers numbers);
  void on_producer_death(Numbers numbers, bool corrupting);
  void on_flush(Numbers numbers, const FlushResult& result);
  /// The first gateway has neither paused, nor lacked disk space, nor restarted since then.
  [[nodiscard]] bool undisturbed_since(Clock::time_point time) const { return sync_delay_ends_ <= time; }

  // From consumers.
  void on_job(const gateway::MessageDescriptor& descriptor);
  void on_message(int outlet, const gateway::MessageDescriptor& descriptor);
  /// Gives the stream that it ends.
  int on_end(int outlet, const gateway::MessageDescriptor& descriptor);

  // From faults.
  void on_gateway_exit(int rank, bool clean);
  /// The gateway cannot be expected to sync for that long.
  void on_sync_delayed(int rank, Seconds duration);

  /// What has yet to arrive; empty if nothing.
  [[nodiscard]] std::string missing() const;
  [[nodiscard]] bool all_arrived() const;

  std::vector<MessageRecord> messages;
  int producers = 1;
  int streams = 1;

  bool may_repeat = false;
  bool may_reorder = false;
  /// A consumer may hold a message when the end comes, or miss the end while it is overdue.
  bool may_repeat_after_end = false;
  /// False once an end may have been lost with its producer or its queue, or sent again by a replacement.
  bool knows_ends = true;

 private:
  [[nodiscard]] bool is_acknowledged(const MessageRecord& message) const;
  [[nodiscard]] bool is_awaited(const MessageRecord& message) const;
  MessageRecord& find(const gateway::MessageDescriptor& descriptor);
  void check_order(int outlet, const gateway::MessageDescriptor& descriptor);
  void allow_loss(MessageRecord& message);

  Simulator& simulator_;
  const Chain& chain_;
  Clock::time_point sync_delay_ends_;
  int ends_posted_ = 0;
  /// By outlet, the identities of the ends that have come.
  std::vector<std::vector<std::uint64_t>> ends_;
  /// By outlet and author, the last message that arrived for the first time.
  std::map<std::pair<int, int>, std::uint32_t> latest_;
  /// Queues that store nothing have lost what they had.
  bool volatile_loss_ = false;
};

}  // namespace troupe::sim
