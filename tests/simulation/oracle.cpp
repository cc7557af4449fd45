#include "tests/simulation/oracle.hpp"

#include <algorithm>
#include <utility>

#include "platform/os/system.hpp"

namespace troupe::sim {

using gateway::MessageDescriptor;

Oracle::Oracle(Simulator& simulator, const Chain& chain)
    : simulator_(simulator), chain_(chain), ends_(chain.outlets.size()) {}

void Oracle::on_sent(std::uint32_t number) {
  MessageRecord& message = messages[number];
  message.sent = true;
  message.in_gateway = Clock::now();
  if (chain_.durability == gateway::Durability::power) message.durable = true;
}

void Oracle::on_reconnected(Numbers numbers) {
  for (const std::uint32_t number : numbers) {
    if (messages[number].sent) messages[number].in_gateway = Clock::now();
  }
}

// A lost message's transaction number is given to another message, so a merge may see that number twice.
void Oracle::allow_loss(MessageRecord& message) {
  message.may_be_lost = true;
  may_reorder = may_reorder || chain_.merges;
}

// A producer that corrupts its ring can destroy the messages that the gateway has not read yet.
void Oracle::on_producer_death(Numbers numbers, bool corrupting) {
  for (const std::uint32_t number : numbers) {
    MessageRecord& message = messages[number];
    message.in_producer = false;
    if (!message.durable && (!message.in_gateway || corrupting)) allow_loss(message);
  }
}

void Oracle::on_sync_delayed(int rank, Seconds duration) {
  if (rank == 0) sync_delay_ends_ = std::max(sync_delay_ends_, deadline_after(duration));
}

// Only the first gateway's exit can excuse the loss of a stored message. This strictness catches an
// acknowledgement that reaches a disk before the worker's result does, or before the next gateway's copy.
void Oracle::on_gateway_exit(int rank, bool clean) {
  may_repeat = true;
  // Messages that are sent again may get different transaction numbers, and so take different routes.
  if (chain_.merges || (chain_.outlet_policy && !chain_.broadcasts()))
    may_reorder = may_reorder || (rank == 0 && producers > 1);
  if (!chain_.stores()) {
    knows_ends = false;
    volatile_loss_ = true;
    for (MessageRecord& message : messages) {
      if (message.sent) allow_loss(message);
    }
  }
  if (rank != 0) return;
  for (MessageRecord& message : messages) {
    const std::optional<Clock::time_point> since = std::exchange(message.in_gateway, std::nullopt);
    if (!since || !chain_.stores()) continue;
    if (clean || Clock::now() - std::max(*since, sync_delay_ends_) >= sync_limit) message.durable = true;
    if (!message.durable && !message.in_producer) allow_loss(message);
  }
  on_sync_delayed(rank, {});
}

bool Oracle::is_acknowledged(const MessageRecord& message) const {
  return std::ranges::count(message.acknowledged, true) >= (chain_.broadcasts() ? 2 : 1);
}

// A flush follows its messages up to their first consumers, which are the workers if there are any.
void Oracle::on_flush(Numbers numbers, const FlushResult& result) {
  std::uint64_t rejected = 0;
  std::uint64_t unacknowledged = 0;
  for (const std::uint32_t number : numbers) {
    const MessageRecord& message = messages[number];
    const bool acknowledged = chain_.workers.empty() ? is_acknowledged(message) : message.worked;
    if (!acknowledged && !message.rejected && !volatile_loss_)
      simulator_.fail("a flush finished before message {} was answered", number);
    unacknowledged += acknowledged ? 0 : 1;
    rejected += message.rejected ? 1 : 0;
  }
  // A message that was delivered twice may have been both acknowledged and rejected.
  const bool is_consistent = result.dead_lettered + result.dropped >= unacknowledged &&
                             (result.dropped == 0 || volatile_loss_) &&
                             (result.dead_lettered <= rejected || (may_repeat && rejected > 0));
  if (!is_consistent) {
    simulator_.fail(
        "a flush reports {} dead letters and {} dropped, but {} were rejected and {} not acknowledged",
        result.dead_lettered, result.dropped, rejected, unacknowledged);
  }
}

MessageRecord& Oracle::find(const MessageDescriptor& descriptor) {
  simulator_.add_to_digest(descriptor.label);
  MessageRecord& message = messages.at(descriptor.label);
  if (!message.posted || descriptor.bytes != message.bytes)
    simulator_.fail("message {} is not what was sent", descriptor.label);
  return message;
}

void Oracle::on_worker_delivery(const MessageDescriptor& descriptor) {
  if (++find(descriptor).worker_deliveries > 1 && !may_repeat)
    simulator_.fail("job {} came twice", descriptor.label);
}

void Oracle::on_message(int outlet, const MessageDescriptor& descriptor) {
  MessageRecord& message = find(descriptor);
  const int before =
      message.deliveries[outlet]++ + (chain_.broadcasts() ? 0 : message.deliveries[1 - outlet]);
  if (before > 0 && !may_repeat) simulator_.fail("message {} came twice", descriptor.label);
  const auto stream = static_cast<int>(ends_[outlet].size());
  if (knows_ends && message.stream > stream)
    simulator_.fail("message {} came before the end of the stream before its own", descriptor.label);
  if (knows_ends && message.stream < stream && (before == 0 || !may_repeat_after_end))
    simulator_.fail("message {} came after the end of its stream", descriptor.label);
  // A job that was delivered twice may have had no result the first time, in which case the merge skipped it.
  const bool was_skipped = message.has_no_result || message.rejected;
  if (before == 0 && !may_reorder && !was_skipped) check_order(outlet, descriptor);
}

void Oracle::check_order(int outlet, const MessageDescriptor& descriptor) {
  if ((descriptor.flags & MessageDescriptor::late) != 0) {
    if (chain_.stores())
      simulator_.fail("a merge with no gap_timeout passed message {} by", descriptor.label);
    return;
  }
  const int producer_index = messages[descriptor.label].producer_index;
  const std::uint32_t latest = std::exchange(latest_[{outlet, producer_index}], descriptor.label);
  if (latest > descriptor.label) simulator_.fail("message {} came after {}", descriptor.label, latest);
}

// Every consumer of a queue gets the same end. Its `transaction` field tells it apart from other streams'
// ends.
int Oracle::on_end(int outlet, const MessageDescriptor& descriptor) {
  std::vector<std::uint64_t>& ends = ends_[outlet];
  const auto stream = static_cast<int>(std::ranges::find(ends, descriptor.transaction) - ends.begin());
  if (stream == std::ssize(ends)) ends.push_back(descriptor.transaction);
  if (!knows_ends) return stream;
  if (stream >= ends_posted_) simulator_.fail("outlet {} got an end too many", outlet);
  if ((descriptor.flags & MessageDescriptor::incomplete) != 0)
    simulator_.fail("stream {} ended incomplete, though each dead producer was replaced", stream);
  return stream;
}

bool Oracle::is_awaited(const MessageRecord& message) const {
  return !message.may_be_lost && !message.rejected && !message.has_no_result && !is_acknowledged(message);
}

bool Oracle::all_arrived() const {
  return std::ranges::none_of(messages, [&](const MessageRecord& message) { return is_awaited(message); }) &&
         (!knows_ends ||
          std::ranges::all_of(ends_, [&](const auto& ends) { return std::ssize(ends) == streams; }));
}

std::string Oracle::missing() const {
  for (std::size_t number = 0; number < messages.size(); ++number) {
    if (messages[number].sent && is_awaited(messages[number]))
      return fmt::format("message {} is lost or stuck", number);
  }
  return all_arrived() ? "" : "a send never finished, or the end of a stream is lost or stuck";
}

}  // namespace troupe::sim
