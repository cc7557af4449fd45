// A rank's windows, which of them each channel's peer can reach, and the peers' windows that it can reach.
// A window is exposed on a channel when a call first needs it there.
#pragma once

#include <map>
#include <memory>

#include "actors/rank/ports.hpp"
#include "platform/os/window_memory.hpp"

namespace troupe {

class WindowRegistry {
 public:
  using WindowRef = std::shared_ptr<WindowMemory>;
  enum class Access : std::uint8_t { pending, direct, staged };

  /// Windows are allocated together, so until then no peer has one either.
  [[nodiscard]] bool has_had_window() const { return has_had_window_; }

  void add_window(const WindowRef& window);
  void remove_window(std::uint64_t id);

  // Both give null if there is none.
  [[nodiscard]] WindowRef find(std::uint64_t id) const;
  [[nodiscard]] WindowRef containing(const Buffer& buffer) const;

  /// Whether the port's link can use this rank's window. The peer is asked once, and `on_notice` brings the
  /// answer.
  Access access(Port& port, const WindowRef& window);
  /// The peer's window, or null if there is no direct way to it.
  [[nodiscard]] const WindowExposed* peer_window(Port& port, std::uint64_t id) const;

  /// True if the notice was about a window. With `mutual`, a peer that exposes a window is given its twin.
  bool on_notice(Port& port, const Notice& notice, bool mutual);

  /// Tells the peers that reach these windows not to trust them any more, and lets go of all.
  void retire();
  /// No peer's put can change this rank's memory any more, even one that is under way.
  void block_peer_puts();
  /// As `retire`, and from its return no peer can change this rank's memory.
  void cut_off();

 private:
  struct Exposure {
    std::map<std::uint64_t, Access> local;
    std::map<std::uint64_t, WindowExposed> remote;
    bool one_sided = false;
  };

  void make_private(const Exposure& exposure);

  bool has_had_window_ = false;
  std::map<std::uint64_t, WindowRef> by_id_;
  std::map<const std::byte*, WindowRef> by_address_;
  std::map<Port*, Exposure> exposures_;
};

/// Whether `bytes` from `offset` lie within `limit`, whatever numbers a peer has sent.
constexpr bool is_in_bounds(std::uint64_t offset, std::uint64_t bytes, std::uint64_t limit) {
  return offset <= limit && bytes <= limit - offset;
}

}  // namespace troupe
