// Symmetric memory, and one-sided calls on it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <troupe/detail/export.hpp>
#include <troupe/future.hpp>
#include <troupe/options.hpp>
#include <troupe/view.hpp>
#include <utility>

namespace troupe {

class Communicator;

namespace detail {
class Allocation;
class Member;
}  // namespace detail

/// This rank's part of memory that every rank allocated together. It starts zeroed and page-aligned.
/// Destroying it is local; its memory lasts while a channel uses it, and may outlive the communicator.
template <Element T>
class Window {
 public:
  Window() = default;
  Window(Window&& other) noexcept
      : allocation_(std::move(other.allocation_)), elements_(std::exchange(other.elements_, {})) {}
  Window& operator=(Window&& other) noexcept {
    allocation_ = std::move(other.allocation_);
    elements_ = std::exchange(other.elements_, {});
    return *this;
  }
  ~Window() = default;

  [[nodiscard]] T* data() const { return elements_.data(); }
  [[nodiscard]] std::size_t size() const { return elements_.size(); }
  [[nodiscard]] T* begin() const { return data(); }
  [[nodiscard]] T* end() const { return data() + size(); }
  T& operator[](std::size_t index) const { return elements_[index]; }

 private:
  friend Communicator;
  Window(std::shared_ptr<detail::Allocation> allocation, View view)
      : allocation_(std::move(allocation)), elements_(static_cast<T*>(view.data()), view.count()) {}

  std::shared_ptr<detail::Allocation> allocation_;
  std::span<T> elements_;
};

/// A peer's window from some element to its end. It names the place, and has no address here.
class TROUPE_API PeerView {
 public:
  [[nodiscard]] std::size_t count() const { return count_; }
  /// From `offset` elements further on. Throws if that is past the end.
  [[nodiscard]] PeerView at(std::size_t offset) const;

 private:
  friend class Channel;
  PeerView(const detail::Allocation* window, int peer, std::size_t count)
      : window_(window), peer_(peer), count_(count) {}

  const detail::Allocation* window_;
  int peer_;
  std::size_t count_;
};

/// One-sided calls on one peer's window. The peer's program takes no part, except to wait for signals.
/// Puts, gets and signals to one peer take effect in the order of their calls. Copies are the same channel.
class TROUPE_API Channel {
 public:
  /// Signals are numbered from 0, and counted apart for each window, sender and number.
  static constexpr int most_signals = 1024;

  Channel() = default;

  [[nodiscard]] int peer() const { return peer_; }
  [[nodiscard]] View local() const;
  [[nodiscard]] PeerView remote() const;

  // The local buffer may be any memory. Each finishes when the data is at its destination.
  Future<void> put(ConstView from, PeerView to, const CallOptions& options = {});
  Future<void> get(View to, PeerView from, const CallOptions& options = {});
  Future<void> put_and_signal(ConstView from, PeerView to, int number = 0, const CallOptions& options = {});

  /// Finishes when it is on its way.
  Future<void> signal(int number = 0, const CallOptions& options = {});
  /// Takes one signal from the peer, whose earlier puts and gets are then complete. It has no deadline unless
  /// given one; missing that fails the communicator, so that the peer can write here no more.
  Future<void> wait(int number = 0, const CallOptions& options = {});

 private:
  friend Communicator;
  struct Calls;
  Channel(std::shared_ptr<detail::Member> member, std::shared_ptr<detail::Allocation> window, int peer)
      : member_(std::move(member)), window_(std::move(window)), peer_(peer) {}

  std::shared_ptr<detail::Member> member_;
  std::shared_ptr<detail::Allocation> window_;
  int peer_ = 0;
};

}  // namespace troupe
