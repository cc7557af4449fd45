// The loops that touch payload: copies and reductions from several sources to several sinks.
#pragma once

#include <cstddef>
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

/// The kernel for the best instruction set of this processor. `run` is null if the operator does not apply.
Reduction find_reduction(DataType type, ReduceOp op);

/// The width of the vectors that the kernels use on this processor.
std::size_t vector_bytes();

/// Copies to every sink but those that are the source itself.
void copy(const std::byte* source, std::span<const Sink> sinks, std::size_t bytes);

}  // namespace troupe::kernels
