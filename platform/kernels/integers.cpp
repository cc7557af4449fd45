// The reduction kernels for integer sums, products and bitwise operators. In two's complement, the unsigned
// loops give the right bits for signed types too.
#include "platform/kernels/families.hpp"
#include "platform/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "platform/kernels/integers.cpp"
#include <hwy/foreach_target.h>

#include "platform/kernels/fold-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {
namespace {

template <class T>
struct Sum : PlainRule<T> {
  template <class D>
  static HWY_INLINE hn::Vec<D> combine(D /*d*/, hn::Vec<D> left, hn::Vec<D> right) {
    return hn::Add(left, right);
  }
};

template <class T>
struct Product : PlainRule<T> {
  template <class D>
  static HWY_INLINE hn::Vec<D> combine(D /*d*/, hn::Vec<D> left, hn::Vec<D> right) {
    return hn::Mul(left, right);
  }
};

/// x86 cannot multiply vectors of bytes, so this rule multiplies in 16 bits and truncates.
template <>
struct Product<std::uint8_t> : Product<std::uint16_t> {
  using Element = std::uint8_t;

  template <class D>
  static HWY_INLINE hn::Vec<D> widen(D d, hn::Vec<hn::Rebind<Element, D>> elements) {
    return hn::PromoteTo(d, elements);
  }
  template <class D>
  static HWY_INLINE auto finish(D /*d*/, hn::Vec<D> products, int /*ranks*/) {
    return hn::TruncateTo(hn::Rebind<Element, D>(), products);
  }
};

template <ReduceOp op>
struct Bitwise : PlainRule<std::uint8_t> {
  template <class D>
  static HWY_INLINE hn::Vec<D> combine(D /*d*/, hn::Vec<D> left, hn::Vec<D> right) {
    if constexpr (op == ReduceOp::bit_and) {
      return hn::And(left, right);
    } else if constexpr (op == ReduceOp::bit_or) {
      return hn::Or(left, right);
    } else {
      return hn::Xor(left, right);
    }
  }
};

/// Bitwise operators ignore element boundaries, so one loop over bytes serves every width.
template <ReduceOp op, class T>
void run_bitwise(std::span<const Source> sources, std::span<const Sink> sinks, std::size_t count, int ranks) {
  Fold<Bitwise<op>>::run(sources, sinks, count * sizeof(T), ranks);
}

template <class T>
Reduction select_for(ReduceOp op) {
  switch (op) {
    case ReduceOp::sum: return Fold<Sum<T>>::reduction();
    case ReduceOp::prod: return Fold<Product<T>>::reduction();
    case ReduceOp::bit_and:
      return {.run = &run_bitwise<ReduceOp::bit_and, T>, .accumulator_bytes = sizeof(T)};
    case ReduceOp::bit_or: return {.run = &run_bitwise<ReduceOp::bit_or, T>, .accumulator_bytes = sizeof(T)};
    case ReduceOp::bit_xor:
      return {.run = &run_bitwise<ReduceOp::bit_xor, T>, .accumulator_bytes = sizeof(T)};
    default: return {};
  }
}

Reduction select_integer(DataType type, ReduceOp op) {
  switch (type) {
    case DataType::byte:
      return op == ReduceOp::sum || op == ReduceOp::prod ? Reduction{} : select_for<std::uint8_t>(op);
    case DataType::int8:
    case DataType::uint8: return select_for<std::uint8_t>(op);
    case DataType::int16:
    case DataType::uint16: return select_for<std::uint16_t>(op);
    case DataType::int32:
    case DataType::uint32: return select_for<std::uint32_t>(op);
    case DataType::int64:
    case DataType::uint64: return select_for<std::uint64_t>(op);
    default: return {};
  }
}

}  // namespace
}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(select_integer);

Reduction find_integer(DataType type, ReduceOp op) { return HWY_DYNAMIC_DISPATCH(select_integer)(type, op); }

}  // namespace troupe::kernels
#endif
