// The reduction kernels for items of several elements: `min_loc` and `max_loc`, and products of complex
// numbers. Such calls usually have only a few items, so the loops are scalar.
#include <array>
#include <cmath>
#include <limits>
#include <troupe/buffer.hpp>

#include "platform/kernels/float_mode.hpp"
#include "platform/kernels/kernels.hpp"
#include "platform/kernels/layout.hpp"

namespace troupe::kernels {
namespace {

// A buffer is aligned only to its elements, which may be smaller than the value that is read.
template <class T>
T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// A rule has the size of an item in `bytes`, and the functions `read`, `combine` and `write`.
template <class Rule>
void fold_items(std::span<const Source> sources, std::span<const Sink> sinks, std::size_t count,
                int /*ranks*/) {
  const DefaultFloatMode mode;
  for (std::size_t offset = 0; offset < count * Rule::bytes; offset += Rule::bytes) {
    auto total = Rule::read(sources[0].data + offset);
    for (const Source& source : sources.subspan(1))
      total = Rule::combine(total, Rule::read(source.data + offset));
    for (const Sink& sink : sinks) Rule::write(total, sink.data + offset);
  }
}

template <class T>
struct IntegerKeys {
  using Bits = T;
  using Key = T;
  static Key key_of(Bits value) { return value; }
  static Bits value_of(Key key) { return key; }
};

// Maps floats to integers in the order that `min` and `max` use: -0 is below +0, and a NaN beats every
// number.
template <ReduceOp op, class Format>
struct FloatKeys {
  using Bits = typename Format::Bits;
  using Key = Bits;
  static constexpr Key nan_key = op == ReduceOp::min_loc ? 0 : std::numeric_limits<Key>::max();

  static Key key_of(Bits value) {
    if ((value & Format::magnitude) > Format::infinity) return nan_key;
    return static_cast<Key>((value & Format::sign) != 0 ? ~value : value | Format::sign);
  }
  static Bits value_of(Key key) {
    if (key == nan_key) return Format::quiet_nan;
    return static_cast<Bits>((key & Format::sign) != 0 ? key & Format::magnitude : ~key);
  }
};

template <ReduceOp op, class Keys>
struct LocatedExtreme {
  static constexpr std::size_t bytes = sizeof(Located<double>);
  static constexpr std::size_t index_offset = offsetof(Located<double>, index);

  struct Item {
    typename Keys::Key key;
    std::int64_t index;
  };

  static Item read(const std::byte* from) {
    return {Keys::key_of(load<typename Keys::Bits>(from)), load<std::int64_t>(from + index_offset)};
  }
  static Item combine(const Item& left, const Item& right) {
    if (left.key == right.key) return left.index <= right.index ? left : right;
    return (left.key < right.key) == (op == ReduceOp::min_loc) ? left : right;
  }
  // The padding after the value is cleared, so that every rank gets the same bytes.
  static void write(const Item& item, std::byte* to) {
    const typename Keys::Bits value = Keys::value_of(item.key);
    std::memset(to, 0, index_offset);
    std::memcpy(to, &value, sizeof value);
    std::memcpy(to + index_offset, &item.index, sizeof item.index);
  }
};

// The textbook formula gives the same bits if its operands are swapped, as long as no multiplication is fused
// with an addition. std::complex does not promise that.
template <class T>
struct ComplexProduct {
  using Item = std::array<T, 2>;
  static constexpr std::size_t bytes = sizeof(Item);

  static Item read(const std::byte* from) { return load<Item>(from); }
  static Item combine(const Item& left, const Item& right) {
    return {left[0] * right[0] - left[1] * right[1], left[0] * right[1] + left[1] * right[0]};
  }
  static void write(Item item, std::byte* to) {
    for (T& part : item) part = std::isnan(part) ? std::numeric_limits<T>::quiet_NaN() : part;
    std::memcpy(to, item.data(), bytes);
  }
};

template <class T>
Reduction complex_product() {
  return {.run = &fold_items<ComplexProduct<T>>, .accumulator_bytes = ComplexProduct<T>::bytes};
}

template <ReduceOp op, class Keys>
Reduction located_extreme() {
  using Rule = LocatedExtreme<op, Keys>;
  return {.run = &fold_items<Rule>, .accumulator_bytes = Rule::bytes, .normalizes = true};
}

template <ReduceOp op>
Reduction find_located(DataType type) {
  switch (type) {
    case DataType::int8: return located_extreme<op, IntegerKeys<std::int8_t>>();
    case DataType::uint8: return located_extreme<op, IntegerKeys<std::uint8_t>>();
    case DataType::int16: return located_extreme<op, IntegerKeys<std::int16_t>>();
    case DataType::uint16: return located_extreme<op, IntegerKeys<std::uint16_t>>();
    case DataType::int32: return located_extreme<op, IntegerKeys<std::int32_t>>();
    case DataType::uint32: return located_extreme<op, IntegerKeys<std::uint32_t>>();
    case DataType::int64: return located_extreme<op, IntegerKeys<std::int64_t>>();
    case DataType::uint64: return located_extreme<op, IntegerKeys<std::uint64_t>>();
    case DataType::fp16: return located_extreme<op, FloatKeys<op, Fp16Layout>>();
    case DataType::bf16: return located_extreme<op, FloatKeys<op, Bf16Layout>>();
    case DataType::fp32: return located_extreme<op, FloatKeys<op, Fp32Layout>>();
    case DataType::fp64: return located_extreme<op, FloatKeys<op, Fp64Layout>>();
    default: return {};
  }
}

}  // namespace

Reduction find_item_reduction(DataType type, ReduceOp op) {
  if (op == ReduceOp::min_loc) return find_located<ReduceOp::min_loc>(type);
  if (op == ReduceOp::max_loc) return find_located<ReduceOp::max_loc>(type);
  if (op == ReduceOp::prod && type == DataType::fp32) return complex_product<float>();
  if (op == ReduceOp::prod && type == DataType::fp64) return complex_product<double>();
  return {};
}

}  // namespace troupe::kernels
