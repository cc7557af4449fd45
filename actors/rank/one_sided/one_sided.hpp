// The part of the rank actor that runs one-sided calls: puts and gets on a peer's memory window, and the
// signals and waits that synchronise them. It also serves the peers' calls on this rank's windows.
//
// A put or get takes the most direct path: a memcpy if the peer's window is mapped, else RDMA, else request
// frames that the peer's rank actor serves. Calls to one peer take effect in the order in which they were
// made.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "actors/rank/one_sided/window_registry.hpp"
#include "actors/rank/pending_calls.hpp"

namespace troupe {

/// No function blocks; calls continue in `on_port_update`. An exception from any function fails the
/// communicator.
class OneSided {
 public:
  OneSided(Ports& ports, WindowRegistry& windows) : ports_(ports), windows_(windows) {}

  [[nodiscard]] bool idle() const { return pending_.empty(); }
  /// The port of a peer whose put has been stored here but not yet acknowledged, or null. The rank must not
  /// close before it has sent that acknowledgement.
  [[nodiscard]] const Port* unacknowledged_put() const;

  /// Whether a wait was ever cancelled. If so, the puts that it waited for may still be on their way.
  [[nodiscard]] bool has_cancelled_wait() const { return has_cancelled_wait_; }

  void start(Call& call);
  /// Cancels a wait that has not had its signal or, given null, all such waits.
  void cancel(const Call* call);
  /// Drops the unclaimed signals of a window that the program has freed.
  void remove_window(std::uint64_t window);
  /// Call this when a port of the window lane has opened, or received a frame, credit or a notice about a
  /// window, or ended.
  [[gnu::noinline]] void on_port_update(Port& port);
  /// Finishes the calls whose RDMA copies have completed.
  void on_copied(Port& port, const Copied& message);
  /// Fails the calls to peers that are gone, and throws if a call has timed out.
  void tick(Clock::time_point now);
  void for_each_call(const CallVisitor& visit) const;
  /// Removes every unfinished call, and passes each to `fail_call`, which must complete it.
  void fail_all(const std::function<void(Call&)>& fail_call);

 private:
  /// The limit on unanswered puts or gets to one peer.
  static constexpr std::size_t max_in_flight = 64;

  /// `write` and `read` are a put and a get by RDMA, and `store` and `fetch` are the same by frames. Only
  /// calls with the same method are in flight together, because only they are sure to keep their order.
  enum class Method : std::uint8_t { write, read, store, fetch };

  /// A response to a peer's store or fetch that waits for credit. For a fetch, it names the bytes still to
  /// send.
  struct Response {
    FrameKind kind;
    WindowRegistry::WindowRef window{};
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };

  /// The state of one signal number of one window: signals that no wait has claimed, or waits with no signal
  /// yet.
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
    /// Bytes already sent of the first put in `queued`.
    std::size_t stored = 0;
    /// Bytes already received of the first get in `in_flight`.
    std::size_t fetched = 0;
    std::uint64_t finished_copies = 0;
    std::deque<Response> responses{};
    /// Keyed by window and signal number.
    std::map<std::pair<std::uint64_t, int>, Signals> signals{};
  };

  Peer& peer_state(int rank);
  void finish(Call& call, std::optional<Error> error = std::nullopt);
  void finish_oldest(Peer& other, std::optional<Error> error = std::nullopt);
  void fail_calls(Peer& other, const Error& cause);
  static void clear_queues(Peer& other);

  // This rank's own calls, in requests.cpp.
  void write(Peer& to);
  bool issue(Peer& to, Call& call);
  bool transfer(Peer& to, Call& call);
  static bool copy_mapped(const Call& call, const WindowMemory& theirs);
  static bool store(Peer& to, const Call& call);
  void on_response(Peer& from, const Frame& frame);

  // The peers' calls, in responses.cpp.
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
