// A worker is a process that consumes from one queue and produces to another. The gateway file does not say
// that the first queue feeds the second, so the gateway learns it from its clients. That lets it keep streams
// apart, skip dead letters in a merge, and hold back workers that are far ahead of a merge.
#pragma once

#include <map>
#include <set>

#include "actors/gateway/context.hpp"

namespace troupe::gateway {

class Client;
class Graph;
struct Queue;

class Workers {
 public:
  explicit Workers(Graph& graph) : graph_(graph) {}

  void add(Client& client);
  void remove(Client& client);
  /// At the end of a stream, forgets the outputs of the workers that have left.
  void renew_outputs(Queue& input);

  [[nodiscard]] bool produces(std::uint64_t process) const { return !clients_of(process).producers.empty(); }
  [[nodiscard]] bool consumes(std::uint64_t process) const { return !clients_of(process).consumers.empty(); }
  /// The queues that its workers send to.
  const std::vector<Queue*>& outputs(const Queue& input);
  /// It has an open producer that is no worker.
  bool has_own_source(const Queue& output);
  bool has_outputs(const Queue& input) { return !outputs(input).empty(); }
  /// It consumes from a queue that feeds `output`.
  bool works_for(std::uint64_t process, const Queue& output);
  /// The queues that it has consumed from and that feed `output`. Just after a restart its consumers may not
  /// be back yet, so then these are all that feed `output`.
  std::vector<Queue*> inputs(std::uint64_t process, const Queue& output);
  /// Its producer is about to end the stream of `output`.
  void note_end(std::uint64_t process, std::uint64_t producer, const Queue& output);
  /// It has a producer in an open stream that `input` feeds, or had one that died.
  bool owes_end(std::uint64_t process, const Queue& input);
  /// Others have ended a stream that `input` feeds, and that stream waits for this process or for one more.
  bool holds_up_end(std::uint64_t process, const Queue& input);
  /// Another of the queues that feed `output`, whose workers have not ended its stream; or nothing.
  std::string awaited_input(const Queue& output);
  /// A queue that `input` feeds, and whose stream goes on though a worker of `input` has ended it; or null.
  const Queue* unfinished_output(const Queue& input);
  /// Its producer for `output` has died. True if other workers will do the jobs that it left.
  bool note_death(std::uint64_t process, const Queue& output);
  /// Passes the end of its stream on, in place of workers whose jobs others have done.
  void end_for_absent_workers(const Queue& input, bool incomplete);
  void wake_inputs(std::uint64_t process) const;

  /// Tells the queues that `input` feeds of a transaction with no result.
  void skip(const Queue& input, const Entry& no_result);
  /// While a merge is over its depth and a worker has the transaction that it waits for, the other workers
  /// get no more. That cannot deadlock, since the one that matters goes on.
  void throttle();

 private:
  struct Process {
    std::vector<Client*> producers;
    std::vector<Client*> consumers;
    /// The names of the queues that it has consumed from. Its consumers may go before its producers do.
    std::set<std::string> inputs;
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
  /// Holds while the context's topology stays the same.
  std::map<const Queue*, std::vector<Queue*>> outputs_;
  std::uint64_t topology_ = 0;
  /// By input, for the queues that store nothing. The others' are values in the journal.
  std::map<std::string, std::set<std::string>> volatile_outputs_;
  bool throttling_ = false;
};

}  // namespace troupe::gateway
