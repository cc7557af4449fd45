// The work that the host gives to Troupe's CUDA kernel. The host writes these structs to pinned memory, which
// is host memory that the GPU can read too, and the kernel reads them when it starts.
#pragma once

#include <cstdint>
#include <troupe/types.hpp>

namespace troupe::cuda {

// NOLINTBEGIN(*-c-arrays): the members of std::array cannot be called from device code

/// The most ranks whose buffers one step can combine.
inline constexpr int max_sources = 16;
inline constexpr int max_axes = 8;
inline constexpr unsigned threads_per_block = 512;
/// The size of the widest load or store.
inline constexpr unsigned vector_bytes = 16;

/// A copy of a StridedLayout (platform/kernels/strided_layout.hpp).
struct Layout {
  std::uint64_t run_bytes;
  std::uint64_t axes;
  /// The outermost axis is first.
  std::uint64_t counts[max_axes];
  std::int64_t strides[max_axes];
};

/// A position in memory that the GPU can reach.
struct Operand {
  [[nodiscard]] Operand plus(std::uint64_t bytes) const { return {address, offset + bytes, layout}; }
  bool operator==(const Operand&) const = default;

  /// The address of a buffer's first item.
  std::uint64_t address;
  /// Counts bytes as if the buffer were packed.
  std::uint64_t offset;
  /// In pinned memory, or null if the buffer is contiguous.
  const Layout* layout;
};

/// For each element, a step reads a source before it writes the sink that belongs to the same rank, so that a
/// call can work in place.
enum class Action : std::uint8_t {
  copy,    // copies the one source to every sink
  swap,    // copies source 0 to sink 0, and source 1 to sink 1
  reduce,  // combines the sources from left to right, and stores the result in every sink
  scan,    // stores the combination of the sources from 0 to i in sink i
};

struct StepHeader {
  /// The size of each operand.
  std::uint64_t bytes;
  Action action;
  DataType type;
  ReduceOp op;
  std::uint8_t sources;
  std::uint8_t sinks;
  /// A power of two that divides every address which a thread computes. It is `vector_bytes` only if all
  /// operands are contiguous.
  std::uint8_t alignment;
};

struct Step : StepHeader {
  /// The sources, and then the sinks.
  Operand operands[2 * max_sources];
};

/// The steps of one launch of the kernel. They run at the same time, so none may depend on another.
struct Batch {
  /// The launch that is to run the steps. Any other launch does nothing.
  std::uint32_t number;
  std::uint32_t step_count;
  const Step* steps;
};

// NOLINTEND(*-c-arrays)

}  // namespace troupe::cuda
