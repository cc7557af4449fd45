// Conversions of single fp16 and bf16 values. None of them depends on the thread's floating-point mode.
#include <algorithm>
#include <bit>
#include <troupe/types.hpp>

#include "platform/kernels/layout.hpp"

namespace troupe {
namespace {

using namespace kernels;

constexpr std::uint32_t shift_to_nearest_even(std::uint32_t value, int places) {
  const std::uint32_t below_half = (1U << (places - 1)) - 1;
  return (value + below_half + ((value >> places) & 1U)) >> places;
}

std::uint32_t fp16_magnitude(std::uint32_t magnitude) {
  if (magnitude > Fp32Layout::infinity) {
    return Fp16Layout::quiet_nan | ((magnitude & Fp32Layout::fraction) >> fp16_dropped_bits);
  }
  constexpr auto least_normal = std::bit_cast<std::uint32_t>(fp16_min_normal);
  if (magnitude >= least_normal) {
    const std::uint32_t rounded = shift_to_nearest_even(magnitude - fp16_rebias, fp16_dropped_bits);
    return std::min<std::uint32_t>(rounded, Fp16Layout::infinity);
  }
  if (magnitude < std::bit_cast<std::uint32_t>(fp16_min_denormal / 2)) {
    return 0;
  }
  const auto binades_below = static_cast<int>((least_normal >> Fp32Layout::fraction_bits) -
                                              (magnitude >> Fp32Layout::fraction_bits));
  const std::uint32_t significand = (magnitude & Fp32Layout::fraction) | (Fp32Layout::fraction + 1);
  return shift_to_nearest_even(significand, fp16_dropped_bits + binades_below);
}

std::uint32_t float_magnitude(std::uint32_t magnitude) {
  if (magnitude >= Fp16Layout::infinity) {
    return Fp32Layout::infinity | (magnitude << fp16_dropped_bits);
  }
  if (magnitude > Fp16Layout::fraction) {
    return (magnitude << fp16_dropped_bits) + fp16_rebias;
  }
  // This product is exact and involves no denormal float, so the floating-point mode cannot affect it.
  return std::bit_cast<std::uint32_t>(static_cast<float>(static_cast<int>(magnitude)) * fp16_min_denormal);
}

}  // namespace

fp16::fp16(float value) {
  const auto wide = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (wide & Fp32Layout::sign) != 0 ? Fp16Layout::sign : 0;
  bits = static_cast<std::uint16_t>(sign | fp16_magnitude(wide & Fp32Layout::magnitude));
}

fp16::operator float() const {
  const std::uint32_t sign = (bits & Fp16Layout::sign) != 0 ? Fp32Layout::sign : 0;
  return std::bit_cast<float>(sign | float_magnitude(bits & Fp16Layout::magnitude));
}

bf16::bf16(float value) {
  const auto wide = std::bit_cast<std::uint32_t>(value);
  // Rounding could turn a NaN into an infinity or a zero.
  const bool is_nan = (wide & Fp32Layout::magnitude) > Fp32Layout::infinity;
  bits = static_cast<std::uint16_t>(is_nan ? (wide >> bf16_dropped_bits) | Bf16Layout::quiet_nan
                                           : shift_to_nearest_even(wide, bf16_dropped_bits));
}

bf16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << bf16_dropped_bits); }

}  // namespace troupe
