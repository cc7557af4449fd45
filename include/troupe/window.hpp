// Windows, which are memory that the other ranks of a communicator can reach directly, and the calls that
// read and write them. Those calls are "one-sided": the window's owner makes no matching call.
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

/// This rank's part of the memory that all ranks allocated with `Communicator::allocate`. It starts zeroed,
/// and is page-aligned.
///
/// Destroying a window is not a collective, and a peer's later access fails, so keep each window until a
/// barrier after the last access. The memory stays valid while one of this rank's `Channel`s uses it, and a
/// window may outlive its communicator.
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

/// Names a place in a peer's window, as the target of a put or the source of a get. `count` is the number of
/// elements from that place to the window's end. Unlike a `View`, it has no address in this process.
/// `Channel::remote` returns one.
class TROUPE_API PeerView {
 public:
  [[nodiscard]] std::size_t count() const { return count_; }
  /// Returns the view that starts `offset` elements further on. Throws if that is past the window's end.
  [[nodiscard]] PeerView at(std::size_t offset) const;

 private:
  friend class Channel;
  PeerView(const detail::Allocation* window, int peer, std::size_t count)
      : window_(window), peer_(peer), count_(count) {}

  const detail::Allocation* window_;
  int peer_;
  std::size_t count_;
};

/// A one-sided channel, which reads and writes one peer's window. The peer's program makes no matching call,
/// so a signal, which is a notification with no data, is how it learns that a transfer is complete.
/// `Communicator::channel` opens a channel, and copies of the object refer to the same channel.
///
/// Puts, gets and signals to one peer take effect in the order in which they were called.
class TROUPE_API Channel {
 public:
  /// Signal numbers go from 0 to `most_signals - 1`. Each combination of window, sender and number is a
  /// counting semaphore of its own: `signal` adds one, and the peer's `wait` takes one.
  static constexpr int most_signals = 1024;

  Channel() = default;

  [[nodiscard]] int peer() const { return peer_; }
  /// This rank's whole window.
  [[nodiscard]] View local() const;
  /// The peer's whole window.
  [[nodiscard]] PeerView remote() const;

  // `put` writes to the peer's window, and `get` reads from it. The local buffer may be any memory, and its
  // size is the size of the transfer. Each call finishes when the data is at its destination.
  Future<void> put(ConstView from, PeerView to, const CallOptions& options = {});
  Future<void> get(View to, PeerView from, const CallOptions& options = {});
  /// A `put` followed by `signal(number)`.
  Future<void> put_and_signal(ConstView from, PeerView to, int number = 0, const CallOptions& options = {});

  /// Sends the peer a signal. Finishes when the signal has been sent, which may be before it arrives.
  Future<void> signal(int number = 0, const CallOptions& options = {});
  /// Waits for one signal from the peer, and consumes it. The puts and gets that the peer made before that
  /// signal are then complete. There is no timeout unless `options` has one. A timeout fails the whole
  /// communicator, because otherwise a late peer could still write to this window after the program has
  /// reused it.
  Future<void> wait(int number = 0, const CallOptions& options = {});

 private:
  friend Communicator;
  /// The checks and the code that the calls above share.
  struct Calls;
  Channel(std::shared_ptr<detail::Member> member, std::shared_ptr<detail::Allocation> window, int peer)
      : member_(std::move(member)), window_(std::move(window)), peer_(peer) {}

  std::shared_ptr<detail::Member> member_;
  std::shared_ptr<detail::Allocation> window_;
  int peer_ = 0;
};

}  // namespace troupe
