// The arithmetic of reductions on a GPU. It gives the same bits as the CPU's kernels (platform/kernels/) for
// the same order of operands. The file also compiles for the CPU, so that tests can check it without a GPU.
//
// A rule has the type of a buffer's `Element`, and three functions: `widen` turns an element into an
// accumulator, `combine` joins two accumulators, and `finish` turns the total into an element again.
#pragma once

#include <cstdint>
#include <cstring>
#include <troupe/types.hpp>
#include <type_traits>

#include "platform/kernels/layout.hpp"

#ifdef __CUDACC__
#define TROUPE_DEVICE __device__ __forceinline__
#define TROUPE_DEVICE_OUT_OF_LINE __device__ __noinline__
#define TROUPE_NO_UNROLL _Pragma("unroll 1")
#else
#define TROUPE_DEVICE inline
#define TROUPE_DEVICE_OUT_OF_LINE inline
#define TROUPE_NO_UNROLL
#endif

namespace troupe::cuda {

template <class To, class From>
TROUPE_DEVICE To with_bits_of(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// A format converts between the bits of a floating-point type and the `Number` in which it is computed.

template <class Bits, class T>
struct NativeFormat : Bits {
  using Number = T;
  static TROUPE_DEVICE T decode(typename Bits::Bits bits) { return with_bits_of<T>(bits); }
  static TROUPE_DEVICE auto encode(T number) { return with_bits_of<typename Bits::Bits>(number); }
};
using Fp32 = NativeFormat<kernels::Fp32Layout, float>;
using Fp64 = NativeFormat<kernels::Fp64Layout, double>;

struct Bf16 : kernels::Bf16Layout {
  using Number = float;
  static TROUPE_DEVICE float decode(Bits bits) {
    return with_bits_of<float>(std::uint32_t{bits} << kernels::bf16_dropped_bits);
  }
  /// Rounds to nearest even.
  static TROUPE_DEVICE Bits encode(float number) {
    constexpr int dropped = kernels::bf16_dropped_bits;
    const auto bits = with_bits_of<std::uint32_t>(number);
    return static_cast<Bits>((bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U)) >> dropped);
  }
};

struct Fp16 : kernels::Fp16Layout {
  using Number = float;
#ifdef __CUDACC__
  static TROUPE_DEVICE float decode(Bits bits) {
    float number;
    asm("cvt.f32.f16 %0, %1;" : "=f"(number) : "h"(bits));
    return number;
  }
  static TROUPE_DEVICE Bits encode(float number) {
    Bits bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(number));
    return bits;
  }
#else
  static float decode(Bits bits) { return static_cast<float>(with_bits_of<fp16>(bits)); }
  static Bits encode(float number) { return fp16(number).bits; }
#endif
};

/// For every operator on integers but `avg`. `T` is signed only for `min` and `max`, so that sums wrap.
template <ReduceOp op, class T>
struct IntegerRule {
  using Element = T;
  static TROUPE_DEVICE T widen(T element) { return op >= ReduceOp::logical_and ? element != 0 : element; }
  static TROUPE_DEVICE T combine(T left, T right) {
    using enum ReduceOp;
    // A narrow unsigned type would be promoted to int, in which a product can overflow.
    using Promoted = std::common_type_t<T, unsigned>;
    if constexpr (op == sum) return static_cast<T>(left + right);
    if constexpr (op == prod) return static_cast<T>(static_cast<Promoted>(left) * right);
    if constexpr (op == min) return left < right ? left : right;
    if constexpr (op == max) return left < right ? right : left;
    if constexpr (op == bit_and || op == logical_and) return static_cast<T>(left & right);
    if constexpr (op == bit_or || op == logical_or) return static_cast<T>(left | right);
    if constexpr (op == bit_xor || op == logical_xor) return static_cast<T>(left ^ right);
  }
  static TROUPE_DEVICE T finish(T total, int /*sources*/) { return total; }
};

/// For integers of up to 32 bits. The division truncates.
template <class T>
struct IntegerAverageRule {
  using Element = T;
  /// It holds the total exactly.
  using Total = std::conditional_t<sizeof(T) < sizeof(int), int, double>;
  static TROUPE_DEVICE Total widen(T element) { return element; }
  static TROUPE_DEVICE Total combine(Total left, Total right) { return left + right; }
  static TROUPE_DEVICE T finish(Total total, int sources) { return static_cast<T>(total / sources); }
};

/// For `sum` and `prod`.
template <ReduceOp op, class Format>
struct FloatRule {
  using Element = typename Format::Bits;
  using Number = typename Format::Number;
  static TROUPE_DEVICE Number widen(Element element) { return Format::decode(element); }
  static TROUPE_DEVICE Number combine(Number left, Number right) {
    return op == ReduceOp::sum ? left + right : left * right;
  }
  static TROUPE_DEVICE Element finish(Number total, int /*sources*/) {
    // NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself
    return total != total ? Element{Format::quiet_nan} : Format::encode(total);
  }
};

/// For floats of up to 32 bits, whose total cannot overflow a double.
template <class Format>
struct FloatAverageRule {
  using Element = typename Format::Bits;
  static TROUPE_DEVICE double widen(Element element) { return Format::decode(element); }
  static TROUPE_DEVICE double combine(double left, double right) { return left + right; }
  static TROUPE_DEVICE Element finish(double total, int sources) {
    // Multiplying by the reciprocal of a power of two is exact, and much faster than dividing.
    double mean = (sources & (sources - 1)) == 0 ? total * (1.0 / sources) : total / sources;
    if constexpr (sizeof(Element) < sizeof(float)) {
      // Going through float could round twice. Rounding to odd first, with two more bits than fp16 has, makes
      // the step to float exact.
      constexpr std::uint64_t dropped = Fp64::fraction >> (Fp16::fraction_bits + 2);
      const std::uint64_t bits = Fp64::encode(mean);
      mean = Fp64::decode((bits | ((bits & dropped) + dropped)) & ~dropped);
    }
    return FloatRule<ReduceOp::sum, Format>::finish(static_cast<float>(mean), sources);
  }
};

/// For `min` and `max`. It compares integer keys, in which -0 is below +0, and a NaN beats every number.
template <ReduceOp op, class Format>
struct FloatExtremeRule : IntegerRule<op, typename Format::Bits> {
  using Key = typename Format::Bits;
  static constexpr Key nan_key = op == ReduceOp::min ? Key{0} : static_cast<Key>(~Key{0});

  static TROUPE_DEVICE Key widen(Key bits) {
    if ((bits & Format::magnitude) > Format::infinity) return nan_key;
    return static_cast<Key>((bits & Format::sign) != 0 ? ~bits : bits | Format::sign);
  }
  static TROUPE_DEVICE Key finish(Key key, int /*sources*/) {
    if (key == nan_key) return Format::quiet_nan;
    return static_cast<Key>((key & Format::sign) != 0 ? key & Format::magnitude : ~key);
  }
};

}  // namespace troupe::cuda
