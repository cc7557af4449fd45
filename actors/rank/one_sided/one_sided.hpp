// The part of the rank actor that runs one-sided calls, on the event loop. A put or a get copies to or from a
// peer's window, which is memory that the peer allocated for that purpose. A signal tells the peer that the
// earlier puts and gets are done, and a wait waits for one signal. Signals are numbered, and a wait takes
// only a signal with its own peer, window and number. This class also serves the peers' calls on this rank's
// windows.
//
// A put or get takes the most direct path: a memcpy if the peer's window is mapped, RDMA if the link has it
// and the local buffer is in a window too, and otherwise request frames that the peer's rank actor serves.
// Frames travel through a Port, the connection to one peer, and each needs a credit (a free buffer at the
// peer). Calls to one peer take effect in the order in which they were made.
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
  /// close before it has sent that acknowledgement, or the peer's put would fail although its data arrived.
  [[nodiscard]] const Port* unacknowledged_put() const;

  /// Whether a wait was ever cancelled. If so, the puts that it waited for may still be on their way.
  [[nodiscard]] bool has_cancelled_wait() const { return has_cancelled_wait_; }

  /// Starts a call, which must stay alive until this object finishes it. That may be before this returns.
  void start(Call& call);
  /// Cancels a wait that has not had its signal or, given null, all such waits.
  void cancel(const Call* address);
  /// Drops the unclaimed signals of a window that the program has freed.
  void remove_window(std::uint64_t window);
  /// Call this when a port that carries one-sided calls has opened or ended, or has received a frame, a
  /// credit or a control message about a window.
  [[gnu::noinline]] void on_port_update(Port& port);
  /// Finishes the calls whose RDMA copies have completed.
  void on_copied(Port& port, const Copied& message);
  /// Call this periodically. It fails the calls to peers that are gone. It throws if a call has timed out,
  /// because the peer could still write to this rank's window, and only a failure of the communicator stops
  /// that.
  void tick(Clock::time_point now);
  void for_each_call(const CallVisitor& visit) const;
  /// Removes every unfinished call, and passes each to `fail_call`, which must complete it.
  void fail_all(const std::function<void(Call&)>& fail_call);

 private:
  /// The limit on unanswered puts or gets to one peer.
  static constexpr std::size_t max_in_flight = 64;

  /// How a put or get travels: `write` is a put by RDMA, `read` a get by RDMA, `store` a put by frames, and
  /// `fetch` a get by frames. Only calls with the same method are in flight together, because calls with
  /// different methods could overtake each other.
  enum class Method : std::uint8_t { write, read, store, fetch };

  /// A response to a peer's store or fetch that waits for credit. For a fetch, it names the bytes still to
  /// send.
  struct Response {
    FrameKind kind;
    WindowRegistry::WindowRef window{};
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };

  /// The state of one numbered signal of one window. At most one of the two fields is in use: either signals
  /// have arrived that no wait has claimed, or waits are queued for signals to come.
  struct Signals {
    std::uint64_t unclaimed = 0;
    std::deque<Call*> waits;
  };

  struct Peer {
    Port& port;
    /// The largest payload of a frame.
    std::size_t slot_bytes;
    /// This rank's calls, other than waits, that have not been sent in full.
    std::deque<Call*> queued{};
    /// Puts and gets that have been sent and not yet answered. All of them use `method`.
    std::deque<Call*> in_flight{};
    Method method = Method::write;
    /// Bytes already sent of the first put in `queued`.
    std::size_t stored = 0;
    /// Bytes already received of the first get in `in_flight`.
    std::size_t fetched = 0;
    /// How many RDMA copies have had their calls finished. It follows the running total in Copied.
    std::uint64_t finished_copies = 0;
    std::deque<Response> responses{};
    /// Keyed by window and signal number.
    std::map<std::pair<std::uint64_t, int>, Signals> signals{};
  };

  Peer& peer_state(int rank);
  void finish(Call& call, std::optional<Error> error = std::nullopt);
  void finish_oldest(Peer& other, std::optional<Error> error = std::nullopt);
  /// Fails all of this rank's calls to that peer.
  void fail_calls(Peer& other, const Error& cause);
  /// Forgets those same calls without finishing them. They stay in `pending_`.
  static void clear_queues(Peer& other);

  // This rank's own calls, in requests.cpp.

  /// Starts as many of the queued calls as it can, in order.
  void write(Peer& to);
  /// Starts one call. Returns false if it must stay queued, for example for lack of credit.
  bool issue(Peer& to, Call& call);
  /// The part of `issue` that chooses the path for a put or get.
  bool transfer(Peer& to, Call& call);
  /// Does a put or get by memcpy. Returns false if the peer revoked its window before or during the copy.
  static bool copy_mapped(const Call& call, const WindowMemory& theirs);
  /// Sends as many of a put's frames as credit allows. Returns true when it has sent the last.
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
