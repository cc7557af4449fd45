// A rank's puts, gets, signals and waits. Those to one peer take effect in the order of their calls.
// Each goes the shortest way there is: a copy in shared memory, RDMA, or frames that the peer's rank serves.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "actors/rank/one_sided/window_registry.hpp"
#include "actors/rank/pending_calls.hpp"

namespace troupe {

/// What its functions throw fails the communicator.
class OneSided {
 public:
  OneSided(Ports& ports, WindowRegistry& windows) : ports_(ports), windows_(windows) {}

  [[nodiscard]] bool idle() const { return pending_.empty(); }
  /// A port whose peer has yet to be told that its put has landed, or null.
  [[nodiscard]] const Port* unacknowledged_put() const;

  [[nodiscard]] bool has_cancelled_wait() const { return has_cancelled_wait_; }

  void start(Call& call);
  /// Withdraws one wait or, given null, all of them.
  void cancel(const Call* call);
  void remove_window(std::uint64_t window);
  /// The port has news: a frame, credit, word of a window, or its end.
  [[gnu::noinline]] void on_port_update(Port& port);
  void on_copied(Port& port, const Copied& message);
  void tick(Clock::time_point now);
  void for_each_call(const CallVisitor& visit) const;
  /// Hands over every unfinished call, and forgets it.
  void fail_all(const std::function<void(Call&)>& fail_call);

 private:
  static constexpr std::size_t max_in_flight = 64;

  /// Calls that go the same way keep their order by themselves, so only they are in flight together.
  enum class Method : std::uint8_t { write, read, store, fetch };

  /// The answer to a peer's store or fetch.
  struct Response {
    FrameKind kind;
    WindowRegistry::WindowRef window{};
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };

  /// Of one window and number.
  struct Signals {
    std::uint64_t unclaimed = 0;
    std::deque<Call*> waits;
  };

  struct Peer {
    Port& port;
    std::size_t slot_bytes;
    std::deque<Call*> queued{};
    std::deque<Call*> in_flight{};
    Method method = Method::write;
    /// Of the first of `queued`, and of `in_flight`.
    std::size_t stored = 0;
    std::size_t fetched = 0;
    std::uint64_t finished_copies = 0;
    std::deque<Response> responses{};
    std::map<std::pair<std::uint64_t, int>, Signals> signals{};
  };

  Peer& peer_state(int rank);
  void finish(Call& call, std::optional<Error> error = std::nullopt);
  void finish_oldest(Peer& other, std::optional<Error> error = std::nullopt);
  void fail_calls(Peer& other, const Error& cause);
  static void clear_queues(Peer& other);

  // In one_sided_requests.cpp: this rank's own calls.
  void write(Peer& to);
  bool issue(Peer& to, Call& call);
  bool transfer(Peer& to, Call& call);
  static bool copy_mapped(const Call& call, const WindowMemory& theirs);
  static bool store(Peer& to, const Call& call);
  void on_response(Peer& from, const Frame& frame);

  // In one_sided_answers.cpp: the peers' calls.
  void serve_request(Peer& from, const Frame& frame);
  void on_signal(Peer& from, const Signature& signal);
  static void send_responses(Peer& to);

  Ports& ports_;
  WindowRegistry& windows_;
  PendingCalls pending_;
  bool has_cancelled_wait_ = false;
  std::map<int, Peer> peers_;
};

}  // namespace troupe
