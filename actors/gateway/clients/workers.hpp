// Learns which queues are connected by workers.
//
// A worker is a process that consumes jobs from one queue (its input) and produces results to another (its
// output). The input is then said to feed the output. The gateway file does not declare this, so the gateway
// infers it from the clients that each process has.
#pragma once

#include <map>
#include <set>

#include "actors/gateway/context.hpp"

namespace troupe::gateway {

class Client;
class Graph;
struct Queue;

/// One for each gateway. Knowing the workers lets the gateway keep consecutive streams apart, tell a merge
/// that a dead-lettered job will have no result, and throttle workers that are far ahead of a merge.
///
/// `process` is always the random id that all clients of one process share.
class Workers {
 public:
  explicit Workers(Graph& graph) : graph_(graph) {}

  void add(Client& client);
  void remove(Client& client);
  /// Called at the end of the input's stream. Forgets the outputs of workers that have left.
  void renew_outputs(Queue& input);

  [[nodiscard]] bool produces(std::uint64_t process) const { return !clients_of(process).producers.empty(); }
  [[nodiscard]] bool consumes(std::uint64_t process) const { return !clients_of(process).consumers.empty(); }
  /// The queues that the workers of `input` send to.
  const std::vector<Queue*>& outputs(const Queue& input);
  /// True if `output` has an open producer that is not a worker.
  bool has_independent_producer(const Queue& output);
  bool has_outputs(const Queue& input) { return !outputs(input).empty(); }
  /// True if the process consumes from a queue that feeds `output`.
  bool works_for(std::uint64_t process, const Queue& output);
  /// The queues that feed `output` and that the process has consumed from. Just after a restart its consumers
  /// may not have reconnected, so then it returns all queues that feed `output`.
  std::vector<Queue*> inputs(std::uint64_t process, const Queue& output);
  /// Call this just before a producer of the process ends the stream of `output`.
  void note_end(std::uint64_t process, std::uint64_t producer, const Queue& output);
  /// True if the process has an open producer for an output of `input`, or if one of its result producers
  /// died.
  bool owes_end(std::uint64_t process, const Queue& input);
  /// True if other workers of `input` have ended an output's stream, and that stream still waits for this
  /// process or needs one more producer.
  bool delays_end(std::uint64_t process, const Queue& input);
  /// The name of a busy queue that feeds `output`, and whose workers have not ended the output's stream.
  /// Empty if there is none.
  std::string awaited_input(const Queue& output);
  /// An output whose stream is still open although a worker of `input` has ended it, or null.
  const Queue* unfinished_output(const Queue& input);
  /// Records that the process's producer for `output` has died. Returns true if no results will be missing,
  /// as when other workers take over its jobs.
  bool note_death(std::uint64_t process, const Queue& output);
  /// Ends the outputs' streams on behalf of workers that are gone, and whose jobs others have done.
  void end_for_absent_workers(const Queue& input, bool incomplete);
  /// Wakes the queues that the process consumes from, because their end of stream may be waiting for it.
  void wake_inputs(std::uint64_t process) const;

  /// Forwards a "no result" marker to the outputs of `input`, so that a merge does not wait for that
  /// transaction.
  void skip(const Queue& input, const Entry& no_result);
  /// While a merge is full and one worker holds the transaction that it waits for, stops deliveries to the
  /// merge's other workers. This cannot deadlock, because the awaited worker is never throttled.
  void throttle();

 private:
  struct Process {
    std::vector<Client*> producers;
    std::vector<Client*> consumers;
    /// The names of the queues that the process has consumed from. Its consumers may close before its
    /// producers.
    std::set<std::string> inputs;
    /// A producer of its results has died.
    bool lost_output = false;
  };

  [[nodiscard]] const Process& clients_of(std::uint64_t process) const;
  [[nodiscard]] std::set<std::string> known_outputs(const std::string& input) const;
  void set_known_outputs(const Queue& input, const std::set<std::string>& outputs);
  bool is_only_input(const Queue& input, const Queue& output);
  bool feeds(const Queue& input, const Queue& output);
  [[nodiscard]] bool reaches(const std::string& from, const std::string& to, bool through_workers) const;

  Graph& graph_;
  std::map<std::uint64_t, Process> processes_;
  /// Caches `outputs` for as long as `GatewayContext::topology` equals `topology_`.
  std::map<const Queue*, std::vector<Queue*>> outputs_;
  std::uint64_t topology_ = 0;
  /// The outputs' names for each input that is not stored on disk. For other inputs they are in the journal.
  std::map<std::string, std::set<std::string>> volatile_outputs_;
  bool throttling_ = false;
};

}  // namespace troupe::gateway
