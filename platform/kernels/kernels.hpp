// The CPU loops ("kernels") that copy and reduce a collective's data, using SIMD instructions. Each reads its
// sources once and writes the result to several sinks (destinations) in the same pass.
//
// A reduction may accumulate in a wider type than its elements, such as float for fp16. A "partial" buffer
// holds an unfinished reduction in that accumulator type, so that a result that passes through several ranks
// is rounded only once.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <troupe/types.hpp>

namespace troupe {
struct UserOperator;
}

namespace troupe::kernels {

/// A buffer that a kernel reads.
struct Source {
  const std::byte* data;
  /// The buffer holds accumulators from an earlier reduction instead of elements.
  bool partial;
};

/// A buffer that a kernel writes.
struct Sink {
  std::byte* data;
  /// Store accumulators for a later reduction instead of finished elements.
  bool partial;
  /// The data will not be read soon, so the stores should bypass the cache.
  bool streaming;
};

/// The kernel for one data type and operator.
struct Reduction {
  /// Reduces `count` elements of the sources from left to right, and stores the result to every sink. For a
  /// sink that is not partial, the result is converted to the element type, and an average is first divided
  /// by `ranks`. A sink may be the same buffer as a source whose values have the same width; no other overlap
  /// is allowed. Pointers need only be aligned to the element type.
  void (*run)(std::span<const Source> sources, std::span<const Sink> sinks, std::size_t count, int ranks);
  /// Bytes in one accumulator: at least the element's size, and at most 16 for a built-in operator.
  std::size_t accumulator_bytes;
  /// The result for a single source differs from a copy of it, as when a logical operator turns 7 into 1.
  /// Running the kernel on its own result changes nothing.
  bool normalizes = false;
};

constexpr bool is_floating(DataType type) {
  return type == DataType::fp16 || type == DataType::bf16 || type == DataType::fp32 || type == DataType::fp64;
}

/// True if a kernel exists for this operator and type. Bitwise and logical operators apply to integers and
/// bytes. The arithmetic ones, which are the enumerators up to `avg`, apply to all types but `byte`. It is
/// safe to pass values that are not valid enumerators.
constexpr bool applies(ReduceOp op, DataType type) {
  if (op <= ReduceOp::avg) return size_of(type) > 0 && type != DataType::byte;
  return op <= ReduceOp::logical_xor && size_of(type) > 0 && !is_floating(type);
}

/// Returns the kernel for this processor's best instruction set. Its `run` is null if the operator does not
/// apply to the type.
Reduction find_reduction(DataType type, ReduceOp op);

/// Returns a kernel whose `count` is in items of several elements: `min_loc` or `max_loc` on `Located` values
/// of this type, or `prod` on complex numbers of fp32 or fp64. Its `run` is null for anything else.
Reduction find_item_reduction(DataType type, ReduceOp op);

/// Like `Reduction::run`, for `count` items of a user-defined operator. It passes on what the operator
/// throws.
void reduce_with(const UserOperator& user, std::span<const Source> sources, std::span<const Sink> sinks,
                 std::size_t count);

/// The width in bytes of the vectors that the kernels use on this processor.
std::size_t vector_bytes();

/// True if some sink asks for stores that bypass the cache.
inline bool any_streaming(std::span<const Sink> sinks) {
  bool any = false;
  for (const Sink& sink : sinks) any = any || sink.streaming;
  return any;
}
/// Small enough that a piece of the source stays in the L1 cache while it is copied to each sink.
inline constexpr std::size_t piece_bytes = 8192;
/// The general case of `copy`, which copies one piece to all sinks before the next. Only this function can
/// bypass the cache, so it also takes small copies that ask for that.
void copy_in_pieces(const std::byte* source, std::span<const Sink> sinks, std::size_t bytes);

/// Copies `bytes` from `source` to every sink, skipping a sink that is the source itself.
inline void copy(const std::byte* source, std::span<const Sink> sinks, std::size_t bytes) {
  const bool one_piece = bytes <= piece_bytes || sinks.size() == 1;
  if (!one_piece || any_streaming(sinks)) return copy_in_pieces(source, sinks, bytes);
  for (const Sink& sink : sinks) {
    if (sink.data != source && bytes != 0) std::memcpy(sink.data, source, bytes);
  }
}

}  // namespace troupe::kernels
