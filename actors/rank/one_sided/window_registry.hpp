// Tracks a rank's windows, and which peer can reach which of them directly. A window is memory that peers may
// read and write without this rank's help. The rank actor owns the registry, and uses it on the event loop.
//
// A window is allocated collectively: every rank has its own part, under the same id. Below, "this rank's
// window" means its own part. A part is "exposed" on a Port (one connection to a peer) when a call first
// needs it there. That means that the peer maps the part, or that it is registered for RDMA. The two ranks
// arrange this with the notices (control messages) WindowExposed, WindowAttached and WindowWithdrawn.
#pragma once

#include <map>
#include <memory>

#include "actors/rank/ports.hpp"
#include "platform/os/window_memory.hpp"

namespace troupe {

/// Holds this rank's windows and, for each port, the windows that were exposed in either direction. One-sided
/// calls and zero-copy collectives share it.
class WindowRegistry {
 public:
  using WindowRef = std::shared_ptr<WindowMemory>;
  /// Whether a peer can reach a window. `pending`: it has not answered yet. `direct`: it can. `staged`: it
  /// cannot, so the data must be copied through the connection's buffers.
  enum class Access : std::uint8_t { pending, direct, staged };

  /// Whether this rank has ever had a window. If not, no peer has had one either, since allocation is
  /// collective.
  [[nodiscard]] bool has_had_window() const { return has_had_window_; }

  void add_window(const WindowRef& window);
  /// Forgets a window that the program has freed, and tells the peers to which it was exposed.
  void remove_window(std::uint64_t id);

  /// The window with this id, or null.
  [[nodiscard]] WindowRef find(std::uint64_t id) const;
  /// The window in which the whole buffer lies, or null.
  [[nodiscard]] WindowRef containing(const CallBuffer& buffer) const;

  /// Whether the port's peer can reach this rank's window. On a link that allows direct access, the first
  /// call exposes the window and returns `pending`. Ask again once `on_notice` has had the peer's answer.
  Access access(Port& port, const WindowRef& window);
  /// The peer's part of the window with this id, or null if this rank cannot reach it directly.
  [[nodiscard]] const WindowExposed* peer_window(Port& port, std::uint64_t id) const;

  /// Handles a notice about a window, and returns false for any other. `mutual` is for a port that carries
  /// one-sided calls: when the peer exposes its part of a window, this rank exposes its own part in return.
  bool on_notice(Port& port, const Notice& notice, bool mutual);

  /// For every close. Sets a flag in every window, which tells the peers that have mapped it to stop using
  /// it. Then forgets all windows. It does not stop a peer's copy that is under way.
  void retire();
  /// For a close at which a peer may still be putting; call it before `retire`. Replaces the windows that
  /// were exposed for one-sided calls with private copies at the same addresses, so that no put can change
  /// them any more, not even one that is under way.
  void block_peer_puts();
  /// For a failure, after which the program may reuse buffers that peers are still writing to. Stops RDMA,
  /// replaces every exposed window with a private copy, and then does `retire`.
  void cut_off();

 private:
  /// What has been exposed on one port, by window id.
  struct Exposure {
    /// This rank's windows, with the peer's answer for each.
    std::map<std::uint64_t, Access> local;
    /// The peer's windows that this rank can reach directly.
    std::map<std::uint64_t, WindowExposed> remote;
    /// The port carries one-sided calls.
    bool one_sided = false;
  };

  /// Addresses differ from run to run, and the order of the messages to the ports must not.
  struct ByPeerAndTag {
    bool operator()(const Port* one, const Port* other) const {
      return std::pair(one->peer(), one->tag()) < std::pair(other->peer(), other->tag());
    }
  };

  /// Replaces each of this rank's windows in `exposure` with a private copy at the same address.
  void make_private(const Exposure& exposure);

  bool has_had_window_ = false;
  std::map<std::uint64_t, WindowRef> by_id_;
  std::map<const std::byte*, WindowRef> by_address_;
  std::map<Port*, Exposure, ByPeerAndTag> exposures_;
};

/// Whether `offset + bytes <= limit`. It cannot overflow, so it is safe on numbers that a peer sent.
constexpr bool is_in_bounds(std::uint64_t offset, std::uint64_t bytes, std::uint64_t limit) {
  return offset <= limit && bytes <= limit - offset;
}

}  // namespace troupe
