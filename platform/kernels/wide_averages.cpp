// Averages of 64-bit types. Their totals do not fit in a vector lane, so these loops are scalar. They are too
// slow to gain from streaming stores, and ignore that flag.
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "platform/kernels/families.hpp"
#include "platform/kernels/float_mode.hpp"

namespace troupe::kernels {
namespace {

template <class T>
class IntegerTotal {
 public:
  using Element = T;

  IntegerTotal() = default;
  explicit IntegerTotal(T element) : total_(element) {}

  void add(const IntegerTotal& other) {
    total_ =
        static_cast<__int128_t>(static_cast<__uint128_t>(total_) + static_cast<__uint128_t>(other.total_));
  }
  void canonicalize() {}

  [[nodiscard]] T mean(int ranks) const {
    // Most totals fit in 64 bits, where division is one instruction instead of a library call.
    const auto narrow = static_cast<T>(total_);
    return narrow == total_ ? narrow / static_cast<T>(ranks) : static_cast<T>(total_ / ranks);
  }

 private:
  __int128_t total_;
};

/// A sum of doubles with extra range and precision, stored as `high * scale + low`. The scale keeps `high`
/// from overflowing, and `low` collects the bits that scaling and rounding remove from it, including
/// denormals.
class DoubleTotal {
 public:
  using Element = double;

  DoubleTotal() = default;
  explicit DoubleTotal(double element) : high_(element / scale), low_(element - high_ * scale) {}

  void add(const DoubleTotal& other) {
    // Knuth's two-sum: `error` is exactly what the addition lost.
    const double sum = high_ + other.high_;
    const double taken = sum - high_;
    const double error = (high_ - (sum - taken)) + (other.high_ - taken);
    high_ = sum;
    low_ = (low_ + other.low_) + error * scale;
  }

  void canonicalize() {
    if (!std::isfinite(high_)) {
      high_ = std::isnan(high_) ? std::numeric_limits<double>::quiet_NaN() : high_;
      low_ = 0;
    }
  }

  [[nodiscard]] double mean(int ranks) const {
    if (!std::isfinite(high_) || (high_ == 0 && low_ == 0)) {
      return high_;
    }
    if (std::abs(high_) < near_underflow) {
      // The long division below would lose bits to denormals here. Quad precision is slow, but this case is
      // rare.
      return static_cast<double>((static_cast<Quad>(high_) * scale + low_) / ranks);
    }
    // Long division. The first digit is short enough for its product with `ranks` to be exact.
    constexpr std::uint64_t low_half = (std::uint64_t{1} << 27) - 1;
    const auto digit = std::bit_cast<double>(std::bit_cast<std::uint64_t>(high_ / ranks) & ~low_half);
    const double remainder = (high_ - digit * ranks) * scale + low_;
    return digit * scale + remainder / ranks;
  }

 private:
#if defined(__x86_64__)
  using Quad = __float128;
#else
  using Quad = long double;
#endif
  static constexpr double scale = 0x1p32;
  static constexpr double near_underflow = 0x1p-900;

  double high_;
  double low_;
};

template <class T>
T load(const std::byte* array, std::size_t index) {
  T value;
  std::memcpy(&value, array + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store(const T& value, std::byte* array, std::size_t index) {
  std::memcpy(array + index * sizeof(T), &value, sizeof(T));
}

template <class Total>
Total read(const Source& source, std::size_t index) {
  return source.partial ? load<Total>(source.data, index)
                        : Total(load<typename Total::Element>(source.data, index));
}

template <class Total>
void run(std::span<const Source> sources, std::span<const Sink> sinks, std::size_t count, int ranks) {
  const DefaultFloatMode mode;
  for (std::size_t index = 0; index < count; ++index) {
    auto total = read<Total>(sources.front(), index);
    for (const Source& source : sources.subspan(1)) {
      total.add(read<Total>(source, index));
    }
    total.canonicalize();
    for (const Sink& sink : sinks) {
      if (sink.partial) {
        store(total, sink.data, index);
      } else {
        store(total.mean(ranks), sink.data, index);
      }
    }
  }
}

template <class Total>
constexpr Reduction average = {.run = &run<Total>, .accumulator_bytes = sizeof(Total)};

}  // namespace

Reduction find_wide_average(DataType type) {
  switch (type) {
    case DataType::int64: return average<IntegerTotal<std::int64_t>>;
    case DataType::uint64: return average<IntegerTotal<std::uint64_t>>;
    case DataType::fp64: return average<DoubleTotal>;
    default: return {};
  }
}

}  // namespace troupe::kernels
