// Element types and reduction operators.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <troupe/detail/export.hpp>

namespace troupe {

/// The type of a buffer's elements.
enum class DataType : std::uint8_t {
  byte,  // opaque data, which only the bitwise and logical operators can reduce
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  fp16,
  bf16,
  fp32,
  fp64,
};

/// How a reduction combines elements.
enum class ReduceOp : std::uint8_t {
  sum,
  prod,
  min,
  max,
  avg,
  // These apply to integers, bytes and `bool`. A logical operator takes any value but 0 as true, and gives 0
  // or 1.
  bit_and,
  bit_or,
  bit_xor,
  logical_and,
  logical_or,
  logical_xor,
  // These apply to `Located` items (buffer.hpp), and give the extreme value with its index. Of equal values,
  // the one with the lowest index wins.
  min_loc,
  max_loc,
};

/// Returns the size of one element in bytes, or 0 if `type` is not a valid enumerator.
constexpr std::size_t size_of(DataType type) {
  switch (type) {
    case DataType::byte:
    case DataType::int8:
    case DataType::uint8: return 1;
    case DataType::int16:
    case DataType::uint16:
    case DataType::fp16:
    case DataType::bf16: return 2;
    case DataType::int32:
    case DataType::uint32:
    case DataType::fp32: return 4;
    case DataType::int64:
    case DataType::uint64:
    case DataType::fp64: return 8;
  }
  return 0;
}

/// Returns the enumerator's name, such as "fp32" or "sum".
TROUPE_API std::string_view name_of(DataType type);
TROUPE_API std::string_view name_of(ReduceOp op);

/// An IEEE 754 half-precision number. Conversion from float rounds to nearest even.
struct TROUPE_API fp16 {
  fp16() = default;
  explicit fp16(float value);
  explicit operator float() const;

  std::uint16_t bits;
};

/// A bfloat16 number, which is the upper 16 bits of a float. Conversion from float rounds to nearest even.
struct TROUPE_API bf16 {
  bf16() = default;
  explicit bf16(float value);
  explicit operator float() const;

  std::uint16_t bits;
};

}  // namespace troupe
