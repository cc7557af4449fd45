// Takes messages from one queue, runs a command for each, and sends the results to another.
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

struct WorkRequest {
  QueueAddress input;
  /// Its queue is empty if there is none.
  QueueAddress output;
  Args command;
  Format format = Format::lines;
  int jobs = 1;
  bool keep_empty = false;
  bool forever = false;
};

/// Each job that may run at once has a slot: a thread with a consumer of its own. A consumer that asks for a
/// message while it holds others can get the stream's end, though one of those may yet fail and come again.
/// A slot asks only when it holds nothing, so the first end that any slot gets is final.
class Worker {
 public:
  /// Make it while this process has one thread. Once `stopping` is set, it takes no more messages.
  Worker(const WorkRequest& request, const std::atomic<bool>& stopping);

  /// Gives false if a stream was incomplete. Throws, once the running jobs have finished, if a queue fails or
  /// the command cannot be started.
  bool run();

 private:
  enum class StreamOutcome : std::uint8_t { complete, incomplete, producer_lost };
  using Slot = std::optional<Consumer>;

  [[nodiscard]] bool has_output() const { return !request_.output.queue.empty(); }

  void attach();
  void serve_stream();
  [[noreturn]] void exit_leaving_stream_open();
  void forward_end();

  // These run on the slots' threads.
  void serve_slot(Slot& slot);
  /// Gives false if there will be no message. `slot` is then empty, unless it took the stream's end.
  bool take_message(Slot& slot, Message& message);
  bool must_stop();
  void record_failure();
  void process(Message& message);
  /// Gives the reason if the queue cannot take this output.
  std::optional<std::string> send_result(const Message& message, std::string_view output);

  const WorkRequest& request_;
  const std::atomic<bool>& stopping_;
  CommandRunner runner_;
  Gateway input_;
  std::optional<Gateway> output_;
  std::vector<Slot> slots_;
  Producer producer_;

  /// Guards the two below while the slots run.
  std::mutex mutex_;
  std::optional<StreamOutcome> outcome_;
  std::exception_ptr failure_;
};

}  // namespace troupe::cli
