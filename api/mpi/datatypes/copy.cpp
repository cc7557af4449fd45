// Copies between the program's memory and packed bytes, by walking a layout.
#include <algorithm>
#include <span>

#include "datatypes/definition.hpp"
#include "datatypes/moves.hpp"

namespace troupe::mpi {
namespace {

/// Many small blocks, such as an array of structs, are copied one field at a time, since that makes the inner
/// loop long and its size constant. A tile is as many blocks as surely stay in the cache from one field to
/// the next.
constexpr std::size_t tile_blocks = 64;
constexpr std::size_t max_tiled_block_size = 256;
constexpr std::size_t min_tiled_blocks = 8;

/// A place in the program's memory, and the same place in the packed bytes.
struct Cursor {
  [[nodiscard]] Cursor plus(std::uintptr_t in_memory, std::size_t in_packed) const {
    return {memory + in_memory, packed + in_packed};
  }

  std::uintptr_t memory;
  std::uintptr_t packed;
};

/// How often to copy something, and how far the cursor moves each time.
struct Loop {
  [[nodiscard]] Cursor at(Cursor start, std::size_t index) const {
    return start.plus(index * memory_step, index * packed_step);
  }

  std::size_t count = 1;
  MPI_Aint memory_step = 0;
  std::size_t packed_step = 0;
};

bool is_worth_tiling(std::size_t size, const Loop& loop) {
  return size <= max_tiled_block_size && loop.count >= min_tiled_blocks;
}

template <class Body>
void for_each_tile(Cursor start, const Loop& loop, std::size_t tile, Body body) {
  for (std::size_t done = 0; done < loop.count; done += tile) {
    body(loop.at(start, done), Loop{std::min(tile, loop.count - done), loop.memory_step, loop.packed_step});
  }
}

template <bool is_packing>
class Copier {
 public:
  static void copy(const Layout& layout, Cursor at, const Loop& outer) {
    at.memory += layout.offset;
    if (layout.count == 1) return copy_blocks(layout, at, outer);
    Loop inner{layout.count, layout.stride, layout.block_size};
    if (outer.packed_step == layout.size() && layout.continues_at(outer.memory_step)) {
      inner.count *= outer.count;
      copy_blocks(layout, at, inner);
    } else if (inner.count < min_tiled_blocks && is_worth_tiling(layout.size(), outer)) {
      for_each_tile(at, outer, tile_blocks, [&](Cursor start, const Loop& tile) {
        for (std::size_t i = 0; i < inner.count; ++i) copy_blocks(layout, inner.at(start, i), tile);
      });
    } else {
      for (std::size_t i = 0; i < outer.count; ++i) copy_blocks(layout, outer.at(at, i), inner);
    }
  }

  /// Copies the first `bytes` of a layout, which must be fewer than all.
  static void copy_start(const Layout& whole, Cursor at, std::size_t bytes) {
    for (const Layout* layout = &whole; bytes > 0;) {
      const Loop blocks{bytes / layout->block_size, layout->stride, layout->block_size};
      at.memory += layout->offset;
      copy_blocks(*layout, at, blocks);
      at = blocks.at(at, blocks.count);
      bytes %= layout->block_size;
      if (layout->block == nullptr) return copy_run(at, bytes);
      if (layout->block->parts.empty()) return copy_start_of_runs(*layout->block, at, bytes);
      for (layout = layout->block->parts.data(); layout->size() <= bytes; ++layout) {
        copy(*layout, at, {});
        at.packed += layout->size();
        bytes -= layout->size();
      }
    }
  }

 private:
  static void copy_blocks(const Layout& layout, Cursor at, const Loop& loop) {
    const Block* const block = layout.block.get();
    if (block == nullptr) return copy_strided(at, loop, layout.block_size);
    if (block->parts.size() == 1) return copy(block->parts.front(), at, loop);
    const bool is_tiled = block->offsets.empty() && is_worth_tiling(layout.block_size, loop);
    for_each_tile(at, loop, is_tiled ? tile_blocks : 1, [&](Cursor start, const Loop& tile) {
      if (!block->parts.empty()) return copy_parts(layout, start, tile);
      if (!block->offsets.empty()) return copy_equal_runs(block->offsets, block->run_size, start);
      for (const Run& run : block->runs) {
        if (is_tiled) {
          copy_strided(start.plus(run.offset, 0), tile, run.size);
        } else {
          copy_run(start.plus(run.offset, 0), run.size);
        }
        start.packed += run.size;
      }
    });
  }

  /// A part that holds most of the bytes is left for the next turn of the loop. Every recursion then halves
  /// the size, so that no depth of nesting can overflow the stack.
  static void copy_parts(const Layout& whole, Cursor start, const Loop& loop) {
    for (const Layout* next = &whole; next != nullptr;) {
      const Layout& layout = *std::exchange(next, nullptr);
      Cursor at = start;
      for (const Layout& part : layout.block->parts) {
        if (part.block_size > layout.block_size / 2 && part.block != nullptr && !part.block->parts.empty()) {
          next = &part;
          start = at.plus(part.offset, 0);
        } else {
          copy(part, at, loop);
        }
        at.packed += part.size();
      }
    }
  }

  static void copy_start_of_runs(const Block& block, Cursor at, std::size_t bytes) {
    for (std::size_t i = 0; bytes > 0; ++i) {
      const Run run = block.runs.empty() ? Run{block.offsets[i], block.run_size} : block.runs[i];
      const std::size_t size = std::min(run.size, bytes);
      copy_run(at.plus(run.offset, 0), size);
      at.packed += size;
      bytes -= size;
    }
  }

  static void copy_equal_runs(std::span<const MPI_Aint> offsets, std::size_t size, Cursor at) {
    with_move(size, [=](auto move) {
      std::uintptr_t packed = at.packed;
      for (const MPI_Aint offset : offsets) {
        is_packing ? move(packed, at.memory + offset) : move(at.memory + offset, packed);
        packed += size;
      }
    });
  }

  static void copy_strided(Cursor at, const Loop& loop, std::size_t size) {
    if constexpr (is_packing) {
      move_strided(at.packed, loop.packed_step, at.memory, loop.memory_step, loop.count, size);
    } else {
      move_strided(at.memory, loop.memory_step, at.packed, loop.packed_step, loop.count, size);
    }
  }

  static void copy_run(Cursor at, std::size_t size) {
    is_packing ? move_bytes(at.packed, at.memory, size) : move_bytes(at.memory, at.packed, size);
  }
};

Cursor cursor_at(const void* memory, const void* packed) {
  return {reinterpret_cast<std::uintptr_t>(memory), reinterpret_cast<std::uintptr_t>(packed)};
}

}  // namespace

void Datatype::pack(const void* buffer, std::size_t count, std::byte* packed) const {
  if (count == 0 || size == 0) return;
  if (is_dense) {
    std::memcpy(packed, offset_address(buffer, true_lb), count * size);
    return;
  }
  Copier<true>::copy(definition->map.layout, cursor_at(buffer, packed), {count, extent, size});
}

void Datatype::unpack(std::span<const std::byte> packed, void* buffer) const {
  if (packed.empty() || size == 0) return;
  if (is_dense) {
    std::memcpy(offset_address(buffer, true_lb), packed.data(), packed.size());
    return;
  }
  const Cursor start = cursor_at(buffer, packed.data());
  const Loop items{packed.size() / size, extent, size};
  Copier<false>::copy(definition->map.layout, start, items);
  Copier<false>::copy_start(definition->map.layout, items.at(start, items.count), packed.size() % size);
}

}  // namespace troupe::mpi
