// Chooses how a rank writes to shared memory that its peer read last: through the cache, or past it.
//
// Between cores with no cache in common, a cached store must first take each line back from the reader, which
// can be five times slower than going through memory; between neighbours it is twice as fast. A virtual
// machine hides which is the case, and moves its cores at will. So the writer keeps timing both.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace troupe {

class StorePolicy {
 public:
  /// A smaller payload is always cached.
  static constexpr std::size_t min_bytes = 2048;

  struct Choice {
    bool streaming = false;
    /// `learn` should follow.
    bool timed = false;
  };

  Choice choose() {
    const std::uint32_t phase = ++writes_ % period;
    return {streaming_ != (phase == 0), phase == 0 || phase == period - 1};
  }

  void learn(bool streaming, double seconds_per_byte) {
    Timings& timings = streaming ? streamed_ : cached_;
    timings = {seconds_per_byte, timings[0]};
    // The reader of a streamed payload pays for a trip to memory, which the writer does not see.
    constexpr double handicap = 3;
    streaming_ = best(streamed_) > 0 && best(cached_) > handicap * best(streamed_);
  }

 private:
  /// The last two, of which the better counts: an interrupt or a page fault may have spoilt one.
  using Timings = std::array<double, 2>;
  static double best(const Timings& timings) { return std::min(timings[0], timings[1]); }

  /// A prime, so that it does not keep in step with the chunks of a repeated call.
  static constexpr std::uint32_t period = 37;

  std::uint32_t writes_ = 0;
  bool streaming_ = false;
  Timings cached_{};
  Timings streamed_{};
};

}  // namespace troupe
