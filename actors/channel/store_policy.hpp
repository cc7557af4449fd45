// Chooses between cached (ordinary) and streaming (non-temporal) stores, for writing to shared memory that a
// peer process has just read. Collectives and messages use it to write a large payload.
//
// Between cores that share no cache, a cached store must first take each line back from the reader, which can
// be five times slower than a streaming store. Between cores that share a cache, the cached store is twice as
// fast as the streaming one. A virtual machine hides which case applies, and may move its cores, so the
// writer keeps timing both.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "messages/clock.hpp"

namespace troupe {

/// The choice for one peer. Once in each period of 37 writes, it times one write of the current kind and one
/// of the other kind.
class StorePolicy {
 public:
  /// Payloads smaller than this are always written with cached stores.
  static constexpr std::size_t min_bytes = 2048;

  /// Calls `store(streaming)`, which must write `bytes` with that kind of stores, and sometimes times it.
  template <class Store>
  void write(std::size_t bytes, Store store) {
    const std::uint32_t phase = ++writes_ % period;
    const bool streaming = streaming_ != (phase == 0);
    if (phase != 0 && phase != period - 1) return store(streaming);
    const Clock::time_point start = Clock::now();
    store(streaming);
    learn(streaming,
          std::chrono::duration<double>(Clock::now() - start).count() / static_cast<double>(bytes));
  }

 private:
  /// Records the timing of one write of the given kind, and chooses the kind for later writes. The choice
  /// stays with cached stores until streaming has been timed twice.
  void learn(bool streaming, double seconds_per_byte) {
    Timings& timings = streaming ? streamed_ : cached_;
    timings = {seconds_per_byte, timings[0]};
    /// Streaming is chosen only if it is this many times faster, because the reader then pays for a trip to
    /// memory, which the writer's timing does not show.
    constexpr double handicap = 3;
    streaming_ = best(streamed_) > 0 && best(cached_) > handicap * best(streamed_);
  }

  /// The last two timings. The better one counts, since an interrupt or a page fault may have spoilt the
  /// other.
  using Timings = std::array<double, 2>;
  static double best(const Timings& timings) { return std::min(timings[0], timings[1]); }

  /// A prime, so that the timed writes do not always fall on the same chunk of a repeated call.
  static constexpr std::uint32_t period = 37;

  std::uint32_t writes_ = 0;
  bool streaming_ = false;
  Timings cached_{};
  Timings streamed_{};
};

}  // namespace troupe
