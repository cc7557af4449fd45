#include "datatypes/layout.hpp"

#include <numeric>
#include <utility>

namespace troupe::mpi {
namespace {

/// A part with at most this many runs is listed run by run, so that it can merge with its neighbours.
constexpr std::size_t max_inlined_runs = 8;
/// Short runs are cut into pieces of one size if that gives at most this many pieces for each, on average. A
/// few more moves cost less than a mispredicted branch on each run's size.
constexpr std::size_t max_pieces_per_run = 4;
constexpr std::size_t max_piece_size = 64;

bool has_few_runs(const Layout& layout, std::size_t copies) {
  const Block* const block = layout.block.get();
  if (block != nullptr && !block->parts.empty()) return false;
  const std::size_t runs = block != nullptr ? block->runs.size() + block->offsets.size() : 1;
  return copies * layout.count * runs <= max_inlined_runs;
}

bool is_evenly_spaced(const std::vector<Run>& runs) {
  for (std::size_t i = 1; i < runs.size(); ++i) {
    if (runs[i].size != runs[0].size) return false;
    if (runs[i].offset - runs[i - 1].offset != runs[1].offset - runs[0].offset) return false;
  }
  return true;
}

Layout layout_of_runs(std::vector<Run> runs) {
  const Run first = runs.front();
  if (runs.size() == 1) return {.offset = first.offset, .block_size = first.size};
  if (is_evenly_spaced(runs)) return {first.offset, runs.size(), runs[1].offset - first.offset, first.size};

  std::size_t size = 0;
  std::size_t piece = 0;
  for (Run& run : runs) {
    run.offset -= first.offset;
    size += run.size;
    if (run.size != piece) piece = std::gcd(piece, run.size);
  }
  Block block;
  if (runs.size() > max_inlined_runs && piece <= max_piece_size &&
      size / piece <= max_pieces_per_run * runs.size()) {
    block.run_size = piece;
    block.offsets.reserve(size / piece);
    for (const Run& run : runs) {
      for (std::size_t done = 0; done < run.size; done += piece) block.offsets.push_back(run.offset + done);
    }
  } else {
    block.runs = std::move(runs);
  }
  return {.offset = first.offset, .block_size = size, .block = std::make_shared<Block>(std::move(block))};
}

Layout layout_of_parts(std::vector<Layout> parts) {
  Layout whole{.offset = parts.front().offset};
  for (Layout& part : parts) {
    part.offset -= whole.offset;
    whole.block_size += part.size();
  }
  whole.block = std::make_shared<Block>(Block{.parts = std::move(parts)});
  return whole;
}

}  // namespace

Layout repeat(Layout layout, std::size_t count, MPI_Aint stride) {
  if (count == 0 || layout.size() == 0) return {};
  if (count == 1) return layout;
  if (layout.is_contiguous() && stride == static_cast<MPI_Aint>(layout.block_size)) {
    layout.block_size *= count;
  } else if (layout.count > 1 && layout.continues_at(stride)) {
    layout.count *= count;
  } else {
    if (layout.count > 1) layout = layout_of_parts({layout});
    layout.count = count;
    layout.stride = stride;
  }
  return layout;
}

std::vector<Axis> axes_of(const Layout& layout) {
  if (layout.size() == 0) return {};
  std::vector<Axis> axes;
  for (const Layout* level = &layout;; level = &level->block->parts.front()) {
    if (level->count > 1) axes.push_back({level->count, level->stride});
    if (level->block == nullptr) {
      axes.push_back({level->block_size, 1});
      return axes;
    }
    if (level->block->parts.size() != 1) return {};
  }
}

void LayoutBuilder::add(const Layout& layout, MPI_Aint displacement, std::size_t count, MPI_Aint stride) {
  if (count == 0 || layout.size() == 0) return;
  const MPI_Aint offset = displacement + layout.offset;
  if (layout.is_contiguous() && (count == 1 || stride == static_cast<MPI_Aint>(layout.block_size))) {
    add_run(offset, count * layout.block_size);
  } else if (has_few_runs(layout, count)) {
    for (MPI_Aint copy = 0; copy < static_cast<MPI_Aint>(count); ++copy) {
      for (MPI_Aint index = 0; index < static_cast<MPI_Aint>(layout.count); ++index) {
        const MPI_Aint start = offset + copy * stride + index * layout.stride;
        if (layout.block == nullptr) {
          add_run(start, layout.block_size);
          continue;
        }
        // A block that uses `offsets` has too many runs to get here.
        for (const Run& run : layout.block->runs) add_run(start + run.offset, run.size);
      }
    }
  } else {
    end_runs();
    parts_.push_back(repeat(layout, count, stride));
    parts_.back().offset = offset;
  }
}

Layout LayoutBuilder::finish() {
  end_runs();
  if (parts_.empty()) return {};
  return parts_.size() == 1 ? parts_.front() : layout_of_parts(std::move(parts_));
}

void LayoutBuilder::add_run(MPI_Aint offset, std::size_t size) {
  if (!runs_.empty() && runs_.back().offset + static_cast<MPI_Aint>(runs_.back().size) == offset) {
    runs_.back().size += size;
  } else {
    runs_.push_back({offset, size});
  }
}

void LayoutBuilder::end_runs() {
  if (!runs_.empty()) parts_.push_back(layout_of_runs(std::exchange(runs_, {})));
}

}  // namespace troupe::mpi
