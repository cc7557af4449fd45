// Tracks a rank's one-sided memory windows, and who can reach which window directly.
//
// A window is allocated collectively: every rank has its own part, under the same id. A part is "exposed" on
// a channel when a call first needs it there, which means that the peer maps it or the link registers it for
// RDMA.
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
  /// Whether a peer can reach a window: not known yet, directly, or only by copies through the channel's
  /// slots.
  enum class Access : std::uint8_t { pending, direct, staged };

  /// Whether this rank has ever had a window. Since allocation is collective, that tells of the peers too.
  [[nodiscard]] bool has_had_window() const { return has_had_window_; }

  void add_window(const WindowRef& window);
  void remove_window(std::uint64_t id);

  // These return null if no window has the id, or holds the whole buffer.
  [[nodiscard]] WindowRef find(std::uint64_t id) const;
  [[nodiscard]] WindowRef containing(const Buffer& buffer) const;

  /// Whether the port's peer can reach this rank's window. The first call exposes the window and returns
  /// `pending`; the peer's answer comes through `on_notice`.
  Access access(Port& port, const WindowRef& window);
  /// The peer's part of the window with this id, or null if this rank cannot reach it directly.
  [[nodiscard]] const WindowExposed* peer_window(Port& port, std::uint64_t id) const;

  /// Handles a notice about a window, and returns false for any other. `mutual` is for a port that carries
  /// one-sided calls: when the peer exposes its part of a window, this rank exposes its own part in return.
  bool on_notice(Port& port, const Notice& notice, bool mutual);

  /// Marks every window as revoked, which peers that have mapped it can see, and drops them all.
  void retire();
  /// Replaces the windows that were exposed for one-sided calls with private copies, so that no put can
  /// change them any more, not even one that is under way.
  void block_peer_puts();
  /// For a failure. Ends every peer's access to this rank's memory, and then does `retire`.
  void cut_off();

 private:
  /// What has been exposed on one port, by window id.
  struct Exposure {
    std::map<std::uint64_t, Access> local;
    std::map<std::uint64_t, WindowExposed> remote;
    /// The port carries one-sided calls.
    bool one_sided = false;
  };

  void make_private(const Exposure& exposure);

  bool has_had_window_ = false;
  std::map<std::uint64_t, WindowRef> by_id_;
  std::map<const std::byte*, WindowRef> by_address_;
  std::map<Port*, Exposure> exposures_;
};

/// Whether `bytes` bytes from `offset` end within `limit`. It cannot overflow, so it is safe on a peer's
/// numbers.
constexpr bool is_in_bounds(std::uint64_t offset, std::uint64_t bytes, std::uint64_t limit) {
  return offset <= limit && bytes <= limit - offset;
}

}  // namespace troupe
