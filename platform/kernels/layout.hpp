// The bit layouts of the floating-point types, for kernels that work on their bits.
#pragma once

#include <cstdint>

namespace troupe::kernels {

/// The masks and special values of an IEEE 754 style format that is stored in `Unsigned`.
template <class Unsigned, int fraction_width>
struct FloatLayout {
  using Bits = Unsigned;
  static constexpr int fraction_bits = fraction_width;
  static constexpr Bits sign = Bits{1} << (8 * sizeof(Bits) - 1);
  static constexpr Bits magnitude = sign - 1;
  static constexpr Bits fraction = (Bits{1} << fraction_bits) - 1;
  static constexpr Bits infinity = magnitude - fraction;
  /// The only NaN that a reduction produces.
  static constexpr Bits quiet_nan = infinity | (Bits{1} << (fraction_bits - 1));
};

using Fp16Layout = FloatLayout<std::uint16_t, 10>;
using Bf16Layout = FloatLayout<std::uint16_t, 7>;
using Fp32Layout = FloatLayout<std::uint32_t, 23>;
using Fp64Layout = FloatLayout<std::uint64_t, 52>;

/// The number of fraction bits that are lost in converting a float to each 16-bit type.
inline constexpr int fp16_dropped_bits = Fp32Layout::fraction_bits - Fp16Layout::fraction_bits;
inline constexpr int bf16_dropped_bits = Fp32Layout::fraction_bits - Bf16Layout::fraction_bits;
/// The difference between the exponent biases of float and fp16, in a float's exponent field.
inline constexpr std::uint32_t fp16_rebias = (127U - 15U) << Fp32Layout::fraction_bits;
inline constexpr float fp16_min_normal = 0x1p-14F;
inline constexpr float fp16_min_denormal = 0x1p-24F;

}  // namespace troupe::kernels
