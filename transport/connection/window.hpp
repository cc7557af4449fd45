// The windows of a Connection (connection.hpp), which let more data be in transit the longer and the faster
// its path is. In this folder a window is always such a limit, as in TCP, and never a rank's one-sided
// memory.
//
// A frame *costs* its payload plus a fixed amount. Every channel may have `base_window` of cost unreleased at
// its peer, and its slots' worth of frames besides. That is enough for it to make progress whatever other
// channels do. Anything more is its *excess*, and comes out of one window that all channels of the connection
// share. The receiver sizes that window to what arrives in a round trip.
//
// Half of the process's budget (Settings::network_memory) covers the windows that it grants, and the other
// half the excess that it sends, which it must keep until the peer has acknowledged it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <troupe/options.hpp>

#include "messages/clock.hpp"

namespace troupe {

inline constexpr std::size_t base_window = 64U << 10;

/// The fixed part stands for the frame's header and bookkeeping, so that empty frames are limited too.
constexpr std::size_t frame_cost(std::size_t payload_bytes) { return payload_bytes + 256; }

/// The sending side's account of the window that the peer has granted.
class SendWindow {
 public:
  explicit SendWindow(std::size_t process_budget) : budget_(process_budget / 2) {}
  SendWindow(const SendWindow&) = delete;
  SendWindow& operator=(const SendWindow&) = delete;

  void resize(std::uint64_t bytes) { size_ = bytes; }
  /// Changes one channel's `excess` to `wanted`, or returns false if there is no room for that. A channel may
  /// take no more than it leaves free, so one whose receiver is stuck leaves room for the others. Every
  /// channel must return its excess to 0 in the end.
  bool set_excess(std::size_t& excess, std::size_t wanted);

 private:
  std::size_t budget_;
  std::uint64_t size_ = 0;
  std::size_t used_ = 0;
};

/// Decides how large a window to grant. Both functions return true if `size` has changed, and the peer must
/// be told.
class ReceiveWindow {
 public:
  /// `on_arrival` is worth its reading of the clock only once this much has arrived.
  static constexpr std::size_t sample_bytes = 64U << 10;

  explicit ReceiveWindow(std::size_t process_budget) : budget_(process_budget / 2) {}
  ReceiveWindow(const ReceiveWindow&) = delete;
  ReceiveWindow& operator=(const ReceiveWindow&) = delete;
  ~ReceiveWindow() { release(); }

  [[nodiscard]] std::size_t size() const { return size_; }
  /// The largest size so far. A peer that has not yet heard of a smaller one may still use it.
  [[nodiscard]] std::size_t max_size() const { return max_size_; }
  [[nodiscard]] bool holds_memory() const { return reserved_ > 0; }

  /// `bytes` have arrived since the last call.
  bool on_arrival(std::size_t bytes, Seconds round_trip, Clock::time_point now);
  /// Call this a few times a second while `holds_memory`. It shrinks a window that is no longer needed, or
  /// that is more than this connection's share of the budget. `held_bytes` are received and not yet released.
  bool on_tick(std::size_t held_bytes);
  /// Returns the window's memory to the budget. Call it once nothing more can arrive.
  void release() { reserve(0); }

 private:
  /// The budget, divided equally between this window and the others that hold some of it.
  [[nodiscard]] std::size_t share() const;
  /// `demand_`, limited to `share`.
  [[nodiscard]] std::size_t target() const;
  bool grow();
  /// Changes this window's part of the budget to `bytes`, or to as much as is free.
  void reserve(std::size_t bytes);

  std::size_t budget_;
  std::size_t size_ = 0;
  std::size_t max_size_ = 0;
  std::size_t reserved_ = 0;
  /// The largest window that recent traffic has called for.
  double demand_ = 0;
  std::size_t sample_ = 0;
  Clock::time_point sample_start_;
};

}  // namespace troupe
