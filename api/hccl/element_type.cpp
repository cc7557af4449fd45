#include "element_type.hpp"

#include <array>

namespace troupe::hccl {
namespace {

// As in Troupe's collectives, integers wrap, and `min` and `max` propagate NaN.
template <class Number>
Number combine(Number one, Number other, ReduceOp op) {
  using Wide = std::conditional_t<std::is_integral_v<Number>, std::uint64_t, Number>;
  if (op == ReduceOp::sum) return static_cast<Number>(static_cast<Wide>(one) + static_cast<Wide>(other));
  if (op == ReduceOp::prod) return static_cast<Number>(static_cast<Wide>(one) * static_cast<Wide>(other));
  if constexpr (std::is_floating_point_v<Number>) {
    if (__builtin_isnan(other)) return other;
  }
  return (op == ReduceOp::max ? other > one : other < one) ? other : one;
}

template <class T>
void reduce_as(View into, const void* from, ReduceOp op) {
  using Number = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
  auto* const results = static_cast<T*>(into.data());
  for (std::size_t i = 0; i < into.count(); ++i)
    results[i] = T(combine(Number(results[i]), Number(static_cast<const T*>(from)[i]), op));
}

template <class... Ts>
void reduce_any(View into, const void* from, ReduceOp op) {
  ((into.type() == data_type_of<Ts> ? reduce_as<Ts>(into, from, op) : void()), ...);
}

}  // namespace

ElementType::ElementType(std::uint32_t code) : type(DataType::byte) {
  constexpr std::array native{DataType::int8,   DataType::int16,  DataType::int32,  DataType::fp16,
                              DataType::fp32,   DataType::int64,  DataType::uint64, DataType::uint8,
                              DataType::uint16, DataType::uint32, DataType::fp64,   DataType::bf16};
  if (code < native.size()) {
    type = native[code];
  } else if (code == HCCL_DATA_TYPE_INT128) {
    scale = 16;
    type_name = "int128";
  } else if (code >= HCCL_DATA_TYPE_HIF8 && code <= HCCL_DATA_TYPE_FP8E8M0) {
    constexpr std::array eight_bit_floats{"hifloat8", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"};
    type_name = eight_bit_floats.at(code - HCCL_DATA_TYPE_HIF8);
  } else {
    throw_invalid("the data type is ", code, ", which names none");
  }
}

ReduceOp ElementType::op(std::uint32_t code) const {
  constexpr std::array ops{ReduceOp::sum, ReduceOp::prod, ReduceOp::max, ReduceOp::min};
  if (code >= ops.size()) throw_invalid("the operator is ", code, ", which names none");
  if (type == DataType::byte)
    throw HcclError(HCCL_E_NOT_SUPPORT, "INT128 and the 8-bit floats cannot be reduced");
  return ops[code];
}

std::size_t ElementType::units(std::uint64_t count, std::uint64_t parts) const {
  if (count >= View::most_elements / scale / parts)
    throw_invalid(count, " elements are more than any memory holds");
  return count * parts * scale;
}

View ElementType::view(const void* data, const char* name, std::size_t units) const {
  if (units > 0 && as_number(required(data, name)) % size_of(type) != 0)
    throw_invalid(name, " is not aligned to its ", size_of(type), "-byte elements");
  return {const_cast<void*>(data), units, type};
}

void reduce_into(View into, const void* from, ReduceOp op) {
  static std::mutex reducing;
  const std::scoped_lock lock(reducing);
  reduce_any<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
             std::int64_t, std::uint64_t, fp16, bf16, float, double>(into, from, op);
}

}  // namespace troupe::hccl
