// Seeded choices that come out the same with every standard library, as its distributions do not.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <troupe/options.hpp>

#include "platform/hash/mix.hpp"

namespace troupe::sim {

class Rng {
 public:
  explicit Rng(std::uint64_t seed) : key_(hash_combine(0x5eed, seed)) {}

  std::uint64_t next_u64() { return mix64(key_ + ++rolls_ * golden_gamma); }
  int below(std::size_t bound) { return static_cast<int>(next_u64() % bound); }
  /// Both bounds can come up.
  int between(int least, int most) { return least + below(most - least + 1); }
  Seconds between(Seconds least, Seconds most) { return least + (most - least) * fraction(); }
  bool chance(double probability) { return fraction() < probability; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return std::data(choices)[below(choices.size())];
  }

 private:
  double fraction() { return static_cast<double>(next_u64() >> 11) * 0x1p-53; }

  std::uint64_t key_;
  std::uint64_t rolls_ = 0;
};

}  // namespace troupe::sim
