// The core of `troupe queue work`: takes messages from a queue of a gateway (Troupe's message broker), runs a
// command for each, and sends the command's output to another queue. A queue carries streams, which are
// sequences of messages with an end marker. When the input's stream ends, the worker ends the output's stream
// too.
#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <optional>
#include <string>
#include <troupe/gateway.hpp>
#include <vector>

#include "cli/queue/address.hpp"
#include "cli/queue/format.hpp"
#include "cli/queue/runner.hpp"

namespace troupe::cli {

/// The options of `troupe queue work`.
struct WorkRequest {
  QueueAddress input;
  /// The queue for the results. If its `queue` is empty, the commands write to standard output instead.
  QueueAddress output;
  Args command;
  Format format = Format::lines;
  /// How many commands may run at once.
  int jobs = 1;
  /// Whether an empty output is sent as an empty message. Otherwise it means that there is no result.
  bool keep_empty = false;
  /// Whether to wait for the next stream of messages when one ends, instead of exiting.
  bool forever = false;
};

/// Runs the commands in `jobs` slots. Each slot is a thread with its own consumer, and handles one message at
/// a time.
///
/// The slots do not share a consumer, because a consumer that calls `receive` while it holds unacknowledged
/// messages can get the end of the stream, although one of those messages may still fail and be delivered
/// again. A slot receives only when it holds nothing, so the first end that any slot gets is final.
class Worker {
 public:
  /// Construct the worker while the process has only one thread, because it forks. Once `stopping` is set,
  /// the worker takes no more messages. Both arguments must outlive it.
  Worker(const WorkRequest& request, const std::atomic<bool>& stopping);

  /// Serves the input until its stream ends or `stopping` is set. Returns false if a stream ended as
  /// incomplete, that is, with messages missing. If a queue fails or the command cannot be started, it lets
  /// the running commands finish and then throws. If the input's producer dies and is not replaced, it exits
  /// the process with status 1.
  bool run();

 private:
  enum class StreamOutcome : std::uint8_t { complete, incomplete, producer_lost };
  using Slot = std::optional<Consumer>;

  [[nodiscard]] bool has_output() const { return !request_.output.queue.empty(); }

  /// Creates the consumers that are missing, and the producer for the next stream.
  void attach();
  void serve_stream();
  [[noreturn]] void exit_leaving_stream_open();
  void forward_end();

  // The remaining functions run on the slots' threads.
  void serve_slot(Slot& slot);
  /// Waits for the next message. Returns false if the slot must stop instead. In that case the slot's
  /// consumer has been closed and reset, unless this slot is the one that received the end of the stream.
  bool take_message(Slot& slot, Message& message);
  bool must_stop();
  void record_failure();
  void process(Message& message);
  /// Sends the command's output. Returns the reason if the output is too large for the queue, and otherwise
  /// nothing.
  std::optional<std::string> send_result(const Message& message, std::string_view output);

  const WorkRequest& request_;
  const std::atomic<bool>& stopping_;
  CommandRunner runner_;
  Gateway input_;
  std::optional<Gateway> output_;
  std::vector<Slot> slots_;
  Producer producer_;

  /// Guards `outcome_` and `failure_` while the slots' threads run.
  std::mutex mutex_;
  std::optional<StreamOutcome> outcome_;
  std::exception_ptr failure_;
};

}  // namespace troupe::cli
