// The random number generator for simulations. The standard library's distributions differ between
// implementations, so with them a seed would not replay the same run everywhere.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <troupe/options.hpp>

#include "messages/hash.hpp"

namespace troupe::sim {

/// A deterministic sequence of random choices, decided by its seed.
class Rng {
 public:
  explicit Rng(std::uint64_t seed) : key_(hash_combine(0x5eed, seed)) {}

  std::uint64_t next_u64() { return mix64(key_ + ++draws_ * golden_gamma); }
  /// A number from 0 to `bound` - 1. `bound` must not be 0.
  int below(std::size_t bound) { return static_cast<int>(next_u64() % bound); }
  /// Both bounds are inclusive.
  int between(int low, int high) { return low + below(high - low + 1); }
  Seconds between(Seconds low, Seconds high) { return low + (high - low) * fraction(); }
  bool chance(double probability) { return fraction() < probability; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return std::data(choices)[below(choices.size())];
  }

 private:
  /// A number in [0, 1).
  double fraction() { return static_cast<double>(next_u64() >> 11) * 0x1p-53; }

  std::uint64_t key_;
  std::uint64_t draws_ = 0;
};

}  // namespace troupe::sim
