// A rank's sends and receives. A small message travels at once, within a budget. Any other is announced by an
// envelope, and moves when a receive has cleared it. So every frame can be read as it comes, and none waits
// behind another.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "actors/rank/collectives/executor.hpp"
#include "actors/rank/pending_calls.hpp"

namespace troupe {

/// What its functions throw fails the communicator.
class Messenger {
 public:
  static constexpr std::size_t eager_bytes = 16U << 10;
  /// For each peer: what its unreceived small messages may cost, and how many others may wait.
  static constexpr std::size_t eager_budget = 1U << 20;
  static constexpr std::size_t max_envelopes = 1U << 16;

  Messenger(Ports& ports, const Group& group) : ports_(ports), group_(group) {}

  [[nodiscard]] bool idle() const { return pending_.empty(); }

  void send(Call& call);
  void receive(Call& call);
  /// Withdraws one unmatched receive or, given null, all of them.
  void cancel(const Call* call);
  /// The port has a new frame, or new credit.
  [[gnu::noinline]] void on_port_update(Port& port);
  /// `alone` says that every other rank has left.
  void tick(Clock::time_point now, bool alone);
  void for_each_call(const CallVisitor& visit) const;
  /// Hands over every unfinished call, and forgets it.
  void fail_all(const std::function<void(Call&)>& fail_call);

 private:
  /// Cleared messages in one direction, which move in the order in which they were cleared.
  struct Stream {
    Stream(Ports& ports, Operand from, Operand to) : executor(ports, Lane::message) {
      plan.add({}, {from}, {to});
    }

    Plan plan;
    Program program;
    Executor executor;
    /// Each with its envelope.
    std::deque<std::pair<Call*, Signature>> calls;
    bool begun = false;
  };

  struct Peer {
    Peer(Ports& ports, int rank);

    Port& port;
    std::deque<Call*> queued_sends;
    std::map<std::uint64_t, Call*> announced;
    std::uint64_t sent_count = 0;
    std::size_t budget = eager_budget;
    Stream outgoing;

    std::deque<Signature> to_clear;
    std::size_t to_refund = 0;
    std::size_t unmatched = 0;
    Stream incoming;
  };

  /// A message that no receive has matched yet.
  struct Message {
    int source;
    Signature envelope;
    bool eager;
    std::vector<std::byte> payload;
  };

  Peer& peer_state(int rank);
  void read(Peer& from);
  void accept(Peer& from, const Frame& frame);
  void write(Peer& to);
  void start_send(Peer& to, Call& call);
  bool advance(Stream& stream);
  bool deliver(Call& call, Peer& from, const Signature& envelope, bool eager,
               const std::byte* payload);
  void fail_transfers(Peer& other, const Error& cause);
  static void clear_queues(Peer& other);
  void check_deadline(Call& call, Clock::time_point now) const;
  [[nodiscard]] std::optional<Error> receive_error(Call& receive, Clock::time_point now, bool alone);
  void finish(Call& call, std::optional<Error> error = std::nullopt);

  Ports& ports_;
  const Group& group_;
  PendingCalls pending_;
  std::map<int, Peer> peers_;
  // By tag, and within a tag in order of arrival.
  std::multimap<int, Call*> posted_receives_;
  std::multimap<int, Message> unexpected_;
};

}  // namespace troupe
