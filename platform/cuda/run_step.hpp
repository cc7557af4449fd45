// What one GPU thread does for a step (batch.hpp). Like rules.hpp, it also compiles for the CPU.
#pragma once

#include "platform/cuda/batch.hpp"
#include "platform/cuda/rules.hpp"

namespace troupe::cuda {

/// Where the byte with this packed offset lies in a strided buffer.
TROUPE_DEVICE_OUT_OF_LINE std::uint64_t unpacked(const Layout& layout, std::uint64_t offset) {
  std::uint64_t run = offset / layout.run_bytes;
  offset -= run * layout.run_bytes;
  for (std::uint64_t axis = layout.axes; axis-- > 0; run /= layout.counts[axis])
    offset += run % layout.counts[axis] * layout.strides[axis];
  return offset;
}

/// `threads` threads share the step, and this is number `index`. Neighbouring threads take neighbouring
/// elements, so that the GPU can join their loads.
class StepRunner {
 public:
  TROUPE_DEVICE StepRunner(const Step& step, std::uint64_t index, std::uint64_t threads)
      : step_(step), index_(index), threads_(threads) {}

  TROUPE_DEVICE void run() const {
    using enum ReduceOp;
    if (step_.action == Action::copy || step_.action == Action::swap) return move_bytes();
    switch (step_.op) {
      case sum: return reduce_numbers<sum>();
      case prod: return reduce_numbers<prod>();
      case min: return reduce_extremes<min>();
      case max: return reduce_extremes<max>();
      case avg: return average();
      case bit_and: return reduce_unsigned<bit_and>();
      case bit_or: return reduce_unsigned<bit_or>();
      case bit_xor: return reduce_unsigned<bit_xor>();
      case logical_and: return reduce_unsigned<logical_and>();
      case logical_or: return reduce_unsigned<logical_or>();
      default: return reduce_unsigned<logical_xor>();
    }
  }

 private:
  /// Elements that are loaded or stored with one instruction.
  template <class T, unsigned lanes>
  struct alignas(sizeof(T) * lanes) Pack {
    T at[lanes];  // NOLINT(*-c-arrays): see batch.hpp
  };

  /// The pack that starts `position` bytes into an operand.
  template <class P>
  TROUPE_DEVICE P* locate(int operand_index, std::uint64_t position) const {
    const Operand& operand = step_.operands[operand_index];
    std::uint64_t offset = operand.offset + position;
    if (sizeof(P) < vector_bytes && operand.layout != nullptr) offset = unpacked(*operand.layout, offset);
    return reinterpret_cast<P*>(operand.address + offset);  // NOLINT(performance-no-int-to-ptr)
  }

  /// The size of the step's first part, which can be handled in whole vectors.
  TROUPE_DEVICE std::uint64_t vectorised_bytes() const {
    return step_.alignment == vector_bytes ? step_.bytes / vector_bytes * vector_bytes : 0;
  }

  template <class P>
  TROUPE_DEVICE void move_range(std::uint64_t begin, std::uint64_t end) const {
    TROUPE_NO_UNROLL
    for (std::uint64_t at = begin + index_ * sizeof(P); at < end; at += threads_ * sizeof(P)) {
      const P first = *locate<P>(0, at);
      if (step_.action == Action::swap) {
        const P second = *locate<P>(1, at);
        *locate<P>(2, at) = first;
        *locate<P>(3, at) = second;
      } else {
        TROUPE_NO_UNROLL
        for (int sink = 1; sink <= step_.sinks; ++sink) *locate<P>(sink, at) = first;
      }
    }
  }

  TROUPE_DEVICE void move_bytes() const {
    const std::uint64_t bulk = step_.bytes / step_.alignment * step_.alignment;
    if (step_.alignment == 16) move_range<Pack<std::uint32_t, 4>>(0, bulk);
    if (step_.alignment == 8) move_range<std::uint64_t>(0, bulk);
    if (step_.alignment == 4) move_range<std::uint32_t>(0, bulk);
    if (step_.alignment == 2) move_range<std::uint16_t>(0, bulk);
    move_range<std::uint8_t>(step_.alignment == 1 ? 0 : bulk, step_.bytes);
  }

  template <class Rule, unsigned lanes>
  TROUPE_DEVICE void reduce_range(std::uint64_t begin, std::uint64_t end) const {
    using P = Pack<typename Rule::Element, lanes>;
    const int sources = step_.sources;
    const bool scans = step_.action == Action::scan;
    TROUPE_NO_UNROLL
    for (std::uint64_t at = begin + index_ * sizeof(P); at < end; at += threads_ * sizeof(P)) {
      // Two loads are in flight at once, which it takes to keep the memory busy.
      const P first = *locate<P>(0, at);
      P next = *locate<P>(sources > 1 ? 1 : 0, at);
      decltype(Rule::widen({})) totals[lanes];  // NOLINT(*-c-arrays): see batch.hpp
      for (unsigned lane = 0; lane < lanes; ++lane) totals[lane] = Rule::widen(first.at[lane]);
      TROUPE_NO_UNROLL
      for (int combined = 1;; ++combined) {
        const bool is_last = combined == sources;
        if (is_last || scans) {
          P result;
          for (unsigned lane = 0; lane < lanes; ++lane) result.at[lane] = Rule::finish(totals[lane], sources);
          TROUPE_NO_UNROLL
          for (int sink = scans ? combined - 1 : 0; sink < (scans ? combined : step_.sinks); ++sink)
            *locate<P>(sources + sink, at) = result;
        }
        if (is_last) break;
        for (unsigned lane = 0; lane < lanes; ++lane)
          totals[lane] = Rule::combine(totals[lane], Rule::widen(next.at[lane]));
        if (combined + 1 < sources) next = *locate<P>(combined + 1, at);
      }
    }
  }

  template <class Rule>
  TROUPE_DEVICE void reduce() const {
    reduce_range<Rule, vector_bytes / sizeof(typename Rule::Element)>(0, vectorised_bytes());
    reduce_range<Rule, 1>(vectorised_bytes(), step_.bytes);
  }

  /// Takes signed integers as unsigned ones of the same width.
  template <ReduceOp op>
  TROUPE_DEVICE void reduce_unsigned() const {
    switch (size_of(step_.type)) {
      case 1: return reduce<IntegerRule<op, std::uint8_t>>();
      case 2: return reduce<IntegerRule<op, std::uint16_t>>();
      case 4: return reduce<IntegerRule<op, std::uint32_t>>();
      default: return reduce<IntegerRule<op, std::uint64_t>>();
    }
  }

  template <ReduceOp op>
  TROUPE_DEVICE void reduce_numbers() const {
    switch (step_.type) {
      case DataType::fp16: return reduce<FloatRule<op, Fp16>>();
      case DataType::bf16: return reduce<FloatRule<op, Bf16>>();
      case DataType::fp32: return reduce<FloatRule<op, Fp32>>();
      case DataType::fp64: return reduce<FloatRule<op, Fp64>>();
      default: return reduce_unsigned<op>();
    }
  }

  template <ReduceOp op>
  TROUPE_DEVICE void reduce_extremes() const {
    switch (step_.type) {
      case DataType::int8: return reduce<IntegerRule<op, std::int8_t>>();
      case DataType::int16: return reduce<IntegerRule<op, std::int16_t>>();
      case DataType::int32: return reduce<IntegerRule<op, std::int32_t>>();
      case DataType::int64: return reduce<IntegerRule<op, std::int64_t>>();
      case DataType::fp16: return reduce<FloatExtremeRule<op, Fp16>>();
      case DataType::bf16: return reduce<FloatExtremeRule<op, Bf16>>();
      case DataType::fp32: return reduce<FloatExtremeRule<op, Fp32>>();
      case DataType::fp64: return reduce<FloatExtremeRule<op, Fp64>>();
      default: return reduce_unsigned<op>();
    }
  }

  TROUPE_DEVICE void average() const {
    switch (step_.type) {
      case DataType::int8: return reduce<IntegerAverageRule<std::int8_t>>();
      case DataType::uint8: return reduce<IntegerAverageRule<std::uint8_t>>();
      case DataType::int16: return reduce<IntegerAverageRule<std::int16_t>>();
      case DataType::uint16: return reduce<IntegerAverageRule<std::uint16_t>>();
      case DataType::int32: return reduce<IntegerAverageRule<std::int32_t>>();
      case DataType::uint32: return reduce<IntegerAverageRule<std::uint32_t>>();
      case DataType::fp16: return reduce<FloatAverageRule<Fp16>>();
      case DataType::bf16: return reduce<FloatAverageRule<Bf16>>();
      default: return reduce<FloatAverageRule<Fp32>>();
    }
  }

  const Step& step_;
  std::uint64_t index_;
  std::uint64_t threads_;
};

}  // namespace troupe::cuda
