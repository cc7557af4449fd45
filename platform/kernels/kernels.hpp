// The loops that touch payload: copies and reductions from several sources to several sinks.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <troupe/types.hpp>

namespace troupe::kernels {

struct Source {
  const std::byte* data;
  /// Holds accumulators, as an earlier reduction left them, instead of elements.
  bool partial;
};

struct Sink {
  std::byte* data;
  /// Takes accumulators, to be reduced further, instead of finished elements.
  bool partial;
  /// Will not be read soon, so stores should bypass the cache.
  bool streaming;
};

struct Reduction {
  /// Folds `count` elements of the sources from the left, and stores the result to every sink. A sink that is
  /// not partial gets it rounded once, and for an average divided by `ranks`. A sink may be one of the
  /// sources; no other overlap is allowed. Pointers are aligned to the element type only.
  void (*run)(std::span<const Source> sources, std::span<const Sink> sinks, std::size_t count, int ranks);
  /// Bytes in one accumulator: at least the element's size, and at most 16.
  std::size_t accumulator_bytes;
};

constexpr bool is_floating(DataType type) {
  return type == DataType::fp16 || type == DataType::bf16 || type == DataType::fp32 || type == DataType::fp64;
}

/// Whether there is a kernel for them. Both may be numbers that name no enumerator.
constexpr bool applies(ReduceOp op, DataType type) {
  const bool bitwise = op == ReduceOp::bit_and || op == ReduceOp::bit_or || op == ReduceOp::bit_xor;
  if (bitwise) return size_of(type) > 0 && !is_floating(type);
  return op <= ReduceOp::avg && size_of(type) > 0 && type != DataType::byte;
}

/// The kernel for the best instruction set of this processor. `run` is null if the operator does not apply.
Reduction find_reduction(DataType type, ReduceOp op);

/// The width of the vectors that the kernels use on this processor.
std::size_t vector_bytes();

// For `copy`.
inline bool streams(std::span<const Sink> sinks) {
  bool any = false;
  for (const Sink& sink : sinks) any = any || sink.streaming;
  return any;
}
inline constexpr std::size_t piece_bytes = 8192;
void copy_in_pieces(const std::byte* source, std::span<const Sink> sinks, std::size_t bytes);

/// Copies to every sink but those that are the source itself.
inline void copy(const std::byte* source, std::span<const Sink> sinks, std::size_t bytes) {
  const bool one_piece = bytes <= piece_bytes || sinks.size() == 1;
  if (!one_piece || streams(sinks)) return copy_in_pieces(source, sinks, bytes);
  for (const Sink& sink : sinks) {
    if (sink.data != source && bytes != 0) std::memcpy(sink.data, source, bytes);
  }
}

}  // namespace troupe::kernels
