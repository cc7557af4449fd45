// Seeded choices that come out the same with every standard library, as its distributions do not.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <troupe/options.hpp>

namespace troupe::sim {

/// Folds `value` into a running hash.
constexpr std::uint64_t stir(std::uint64_t hash, std::uint64_t value) {
  for (int round = 0; round < 2; ++round) {
    hash = (hash + value + 1) * 0xd1342543de82ef95;
    hash ^= hash >> 31;
  }
  return hash;
}

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : key_(stir(0x5eed, seed)) {}

  std::uint64_t roll() { return stir(key_, ++rolls_ * 0x9e3779b97f4a7c15); }
  int below(std::size_t bound) { return static_cast<int>(roll() % bound); }
  /// Both bounds can come up.
  int between(int least, int most) { return least + below(most - least + 1); }
  Seconds between(Seconds least, Seconds most) { return least + (most - least) * fraction(); }
  bool chance(double probability) { return fraction() < probability; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return std::data(choices)[below(choices.size())];
  }

 private:
  double fraction() { return static_cast<double>(roll() >> 11) * 0x1p-53; }

  std::uint64_t key_;
  std::uint64_t rolls_ = 0;
};

}  // namespace troupe::sim
