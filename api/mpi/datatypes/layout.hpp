// A layout says where the bytes of a datatype lie, and nothing of what they mean. It is a tree whose size
// follows the constructors' arguments, so a vector of a billion blocks is one node. The functions that build
// it merge whatever they can, so that copying (copy.cpp) has long runs and few loops.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <memory>
#include <troupe/buffer.hpp>
#include <vector>

namespace troupe::mpi {

struct Block;

/// `count` blocks of the same shape, each `stride` bytes after the one before.
struct Layout {
  [[nodiscard]] std::size_t size() const { return count * block_size; }
  [[nodiscard]] bool is_contiguous() const { return count == 1 && block == nullptr; }
  /// Whether a copy that lies `distance` bytes further on would only add more blocks at the same stride.
  [[nodiscard]] bool continues_at(MPI_Aint distance) const {
    MPI_Aint span = 0;
    return !__builtin_mul_overflow(count, stride, &span) && span == distance;
  }

  /// Where the byte lies that is packed first.
  MPI_Aint offset = 0;
  std::size_t count = 1;
  MPI_Aint stride = 0;
  /// The number of bytes in a packed block.
  std::size_t block_size = 0;
  /// Null if a block's bytes are contiguous.
  std::shared_ptr<const Block> block{};
};

/// Contiguous bytes.
struct Run {
  MPI_Aint offset = 0;
  std::size_t size = 0;
};

/// The pieces of a block, in the order of packing, with offsets from the first piece. Only one of the lists
/// is used.
struct Block {
  std::vector<Run> runs{};
  /// Runs that all have `run_size` bytes, and so can be copied without a branch for each.
  std::vector<MPI_Aint> offsets{};
  std::size_t run_size = 0;
  std::vector<Layout> parts{};
};

/// Here and in `LayoutBuilder`, the caller must have checked that the result's size and bounds do not
/// overflow.
Layout repeat(Layout layout, std::size_t count, MPI_Aint stride);

/// The value of `Datatype::axes`.
std::vector<Axis> axes_of(const Layout& layout);

/// Puts layouts one after another.
class LayoutBuilder {
 public:
  /// Appends `count` copies of the layout, `stride` apart, of which the first is moved by `displacement`.
  void add(const Layout& layout, MPI_Aint displacement, std::size_t count, MPI_Aint stride);
  Layout finish();

 private:
  void add_run(MPI_Aint offset, std::size_t size);
  /// Turns `runs_` into one more part.
  void end_runs();

  std::vector<Layout> parts_;
  /// What comes after the last part.
  std::vector<Run> runs_;
};

}  // namespace troupe::mpi
