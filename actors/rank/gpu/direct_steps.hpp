// Works out what the GPU does for one rank in a direct collective, in which the ranks can reach each other's
// GPU memory. As in the mesh algorithms, each rank handles one block or one slice for all ranks, and a
// reduction combines the ranks from left to right. Each byte is read once and written once.
#pragma once

#include <span>

#include "actors/rank/gpu/segments.hpp"

namespace troupe {

/// What one rank tells another before the GPU starts. The ranges are the sender's blocks for the receiver,
/// or its whole buffers if the call has only one block. Their addresses matter only within a CUDA context.
struct GpuOffer {
  GpuRange input;
  GpuRange output;
  /// The sender's `Segments::count`.
  std::size_t segments = 0;
};

/// Whether the kernel can do the call's reduction, if it has one.
bool has_gpu_kernel(const CallArguments& call);

/// The size of a block's piece in a slot of the mapped path.
std::size_t mapped_piece_bytes(CallKind kind, int ranks);

/// The address at which this process has mapped the slot for the input or the output of the rank `owner`.
cuda::Address mapped_slot(const GpuCall& call, Place place, int owner);

/// Lives on the stack while the steps of one segment are added to the call's job.
class DirectSteps {
 public:
  /// `offers` has the offer that each rank has made to this one.
  DirectSteps(const Call& call, int rank, const Segments& segments, std::span<const GpuOffer> offers,
              std::size_t segment);

  /// Throws if a peer disagrees about the size of a part that only the two ranks know.
  void check_counts() const;
  void add() const;

 private:
  /// Where the kernel finds this segment of the block that `owner` has offered.
  [[nodiscard]] cuda::Operand offered(Place place, int owner) const;
  /// The same for any block of this rank's.
  [[nodiscard]] GpuRange own(Place place, int block) const;
  /// Adds a step from the offered inputs of the ranks in `from` to the offered outputs of those in `to`.
  void add_step(cuda::Action action, const std::vector<int>& from, const std::vector<int>& to) const;
  void add_all_to_all() const;

  const Call& call_;
  Pattern pattern_;
  int rank_;
  int ranks_;
  const Segments& segments_;
  std::span<const GpuOffer> offers_;
  std::size_t segment_;
  /// The block for which this rank does the work.
  int block_;
};

}  // namespace troupe
