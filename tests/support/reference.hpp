// The reference implementation of reductions, which tests compare the library's results with. It is plain
// scalar code that shares nothing with the SIMD kernels, and it expects the default floating-point mode.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <span>
#include <stdexcept>
#include <troupe/types.hpp>
#include <type_traits>
#include <vector>

namespace troupe::reference {

using Bytes = std::vector<std::byte>;

#if defined(__x86_64__)
using Quad = __float128;
#else
using Quad = long double;
#endif

/// A 16-bit floating-point number. It converts by arithmetic, so that it cannot share a bug with the library,
/// which converts by moving bits. `sign`, `unit` (one step of the exponent) and `infinity` are bit patterns,
/// and `min_exponent` is that of the smallest normal number.
template <int fraction_bits>
struct Half {
  static constexpr int sign = 0x8000;
  static constexpr int unit = 1 << fraction_bits;
  static constexpr int infinity = sign - unit;
  static constexpr int min_exponent = 2 - (sign / unit / 2);

  Half() = default;
  explicit Half(double value) : bits(encode(value)) {}

  explicit operator double() const {
    const int magnitude = bits % sign;
    const int binade = std::max(magnitude / unit - 1, 0);
    double value = std::ldexp(magnitude - binade * unit, min_exponent + binade - fraction_bits);
    if (magnitude >= infinity) {
      value = magnitude == infinity ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
    }
    return bits >= sign ? -value : value;
  }

  static std::uint16_t encode(double value) {
    if (std::isnan(value)) {
      return infinity + unit / 2;
    }
    double magnitude = infinity;
    if (std::isfinite(value)) {
      const int exponent = std::max(std::ilogb(value), min_exponent);
      const double units = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
      magnitude = std::min(magnitude, units + (exponent - min_exponent) * unit);
    }
    return static_cast<std::uint16_t>(static_cast<int>(magnitude) + (std::signbit(value) ? sign : 0));
  }

  std::uint16_t bits;
};

using Fp16 = Half<10>;
using Bf16 = Half<7>;

/// Calls `function` with a zero of the C++ type that represents `type` in this file.
template <class Function>
auto with_type(DataType type, Function function) {
  switch (type) {
    case DataType::int8: return function(std::int8_t{});
    case DataType::byte:
    case DataType::uint8: return function(std::uint8_t{});
    case DataType::int16: return function(std::int16_t{});
    case DataType::uint16: return function(std::uint16_t{});
    case DataType::int32: return function(std::int32_t{});
    case DataType::uint32: return function(std::uint32_t{});
    case DataType::int64: return function(std::int64_t{});
    case DataType::uint64: return function(std::uint64_t{});
    case DataType::fp16: return function(Fp16{});
    case DataType::bf16: return function(Bf16{});
    case DataType::fp32: return function(float{});
    case DataType::fp64: return function(double{});
  }
  throw std::invalid_argument("no such data type");
}

inline bool is_logical(ReduceOp op) {
  return op == ReduceOp::logical_and || op == ReduceOp::logical_or || op == ReduceOp::logical_xor;
}

/// Whether the operator is defined for single elements of the type.
inline bool applies(DataType type, ReduceOp op) {
  if (op == ReduceOp::min_loc || op == ReduceOp::max_loc) return false;
  if (op == ReduceOp::bit_and || op == ReduceOp::bit_or || op == ReduceOp::bit_xor || is_logical(op)) {
    return with_type(type, []<class T>(T) { return std::is_integral_v<T>; });
  }
  return type != DataType::byte;
}

/// Reduces one element of each rank. Sums and products wrap, and an average is rounded towards zero.
template <class T>
T fold_integers(ReduceOp op, const std::vector<T>& values) {
  if (is_logical(op)) {
    const std::size_t trues = values.size() - std::ranges::count(values, T{0});
    if (op == ReduceOp::logical_xor) return static_cast<T>(trues % 2);
    return trues >= (op == ReduceOp::logical_and ? values.size() : 1) ? 1 : 0;
  }
  // NOLINTBEGIN(bugprone-signed-char-misuse): int8 is a number here
  __int128_t total = values[0];
  for (std::size_t i = 1; i < values.size(); ++i) {
    const __int128_t next = values[i];
    // NOLINTEND(bugprone-signed-char-misuse)
    switch (op) {
      case ReduceOp::sum:
      case ReduceOp::avg: total += next; break;
      case ReduceOp::prod:
        total = static_cast<std::uint64_t>(total) * static_cast<std::uint64_t>(next);
        break;
      case ReduceOp::min: total = std::min(total, next); break;
      case ReduceOp::max: total = std::max(total, next); break;
      case ReduceOp::bit_and: total &= next; break;
      case ReduceOp::bit_or: total |= next; break;
      case ReduceOp::bit_xor: total ^= next; break;
      default: throw std::invalid_argument("not an operator on integers");
    }
  }
  return static_cast<T>(op == ReduceOp::avg ? total / static_cast<__int128_t>(values.size()) : total);
}

/// Reduces one element of each rank, keeping the running total in the type `Total`. For min and max, a NaN
/// wins and -0 is below +0.
template <class Total, class T>
double fold_floats_in(ReduceOp op, const std::vector<T>& values) {
  const auto below = [](Total a, Total b) {
    return a < b || (a == b && std::signbit(static_cast<double>(a)));
  };
  auto total = static_cast<Total>(static_cast<double>(values[0]));
  for (std::size_t i = 1; i < values.size(); ++i) {
    const auto next = static_cast<Total>(static_cast<double>(values[i]));
    if (op == ReduceOp::sum || op == ReduceOp::avg) {
      total += next;
    } else if (op == ReduceOp::prod) {
      total *= next;
    } else if (std::isnan(static_cast<double>(next)) ||
               (op == ReduceOp::min ? below(next, total) : below(total, next))) {
      total = next;
    }
  }
  return static_cast<double>(op == ReduceOp::avg ? total / static_cast<Total>(values.size()) : total);
}

/// Reduces one element of each rank. 16-bit floats are totalled in `float`, and averages in a wider type
/// still, so that the result is rounded to `T` only once.
template <class T>
T fold_values(ReduceOp op, const std::vector<T>& values) {
  if constexpr (std::is_integral_v<T>) {
    return fold_integers(op, values);
  } else {
    constexpr bool is_double = std::is_same_v<T, double>;
    const double result = op == ReduceOp::avg
                              ? fold_floats_in<std::conditional_t<is_double, Quad, double>>(op, values)
                              : fold_floats_in<std::conditional_t<is_double, double, float>>(op, values);
    return static_cast<T>(std::isnan(result) ? std::numeric_limits<double>::quiet_NaN() : result);
  }
}

/// Reduces the ranks' buffers, which must have equal sizes, from left to right. The library gives the same
/// bits when it reduces in that order. The one exception is its fp64 average, which may differ in the last
/// bit if the inputs' magnitudes differ by more than about 2^20.
inline Bytes fold(DataType type, ReduceOp op, const std::vector<Bytes>& inputs) {
  if (!applies(type, op) || inputs.empty()) {
    throw std::invalid_argument("nothing to fold, or an operator that does not apply to the type");
  }
  return with_type(type, [&]<class T>(T) {
    Bytes result(inputs[0].size());
    std::vector<T> values(inputs.size());
    for (std::size_t offset = 0; offset < result.size(); offset += sizeof(T)) {
      for (std::size_t rank = 0; rank < inputs.size(); ++rank) {
        std::memcpy(&values[rank], &inputs[rank].at(offset), sizeof(T));
      }
      const T value = fold_values(op, values);
      std::memcpy(&result[offset], &value, sizeof(T));
    }
    return result;
  });
}

/// Reduces `Located` items, whose value is at offset 0 and whose index is at offset 8. The result's value is
/// that of `min` or `max`, and its index is the lowest among the ranks that have that value.
inline Bytes fold_located(DataType type, ReduceOp op, const std::vector<Bytes>& inputs) {
  constexpr std::size_t item_bytes = 16;
  constexpr std::size_t index_offset = 8;
  const ReduceOp of_values = op == ReduceOp::min_loc ? ReduceOp::min : ReduceOp::max;
  return with_type(type, [&]<class T>(T) {
    Bytes result(inputs[0].size());
    std::vector<T> values(inputs.size());
    for (std::size_t offset = 0; offset < result.size(); offset += item_bytes) {
      for (std::size_t rank = 0; rank < inputs.size(); ++rank)
        std::memcpy(&values[rank], &inputs[rank].at(offset), sizeof(T));
      const T extreme = fold_values(of_values, values);
      std::int64_t lowest = std::numeric_limits<std::int64_t>::max();
      for (std::size_t rank = 0; rank < inputs.size(); ++rank) {
        std::int64_t index = 0;
        std::memcpy(&index, &inputs[rank].at(offset + index_offset), sizeof index);
        // Reducing the value alone gives every NaN the same bits.
        const T value = fold_values(of_values, std::vector{values[rank]});
        if (std::ranges::equal(std::as_bytes(std::span(&value, 1)), std::as_bytes(std::span(&extreme, 1))))
          lowest = std::min(lowest, index);
      }
      std::memcpy(&result[offset], &extreme, sizeof extreme);
      std::memcpy(&result[offset + index_offset], &lowest, sizeof lowest);
    }
    return result;
  });
}

/// Multiplies complex numbers whose parts have the type `T`. The inputs must be such that no operation
/// rounds.
template <class T>
Bytes multiply_complex(const std::vector<Bytes>& inputs) {
  Bytes result(inputs[0].size());
  for (std::size_t offset = 0; offset < result.size(); offset += sizeof(std::complex<T>)) {
    std::complex<T> product = 1;
    for (const Bytes& input : inputs) {
      std::array<T, 2> parts{};
      std::memcpy(parts.data(), &input.at(offset), sizeof parts);
      product *= std::complex(parts[0], parts[1]);
    }
    std::memcpy(&result[offset], &product, sizeof product);
  }
  return result;
}

}  // namespace troupe::reference
