// The array that the number in a handle indexes.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "support/failure.hpp"

namespace troupe::mpi {

/// Grows in chunks, so a slot never moves, and `find` needs no lock. The caller must keep two threads from
/// calling the other functions at once. The memory is never freed, because a program may call MPI from the
/// destructors of its own static objects.
template <class Slot>
class SlotTable {
 public:
  /// An index takes the low bits of a handle. The rest say what kind of object it is.
  static constexpr std::uint32_t index_mask = (1U << 26) - 1;

  /// Returns null if the index is far beyond any that was ever allocated.
  [[nodiscard]] Slot* find(std::uint32_t index) const {
    Chunk* const chunk = chunks_[index / chunk_size].load(std::memory_order_acquire);
    return chunk != nullptr ? &(*chunk)[index % chunk_size].slot : nullptr;
  }

  std::uint32_t allocate() {
    if (free_count_ == 0) return grow();
    --free_count_;
    const std::uint32_t index = first_free_;
    first_free_ = entry(index).next_free;
    return index;
  }

  void release(std::uint32_t index) {
    entry(index).next_free = first_free_;
    first_free_ = index;
    ++free_count_;
  }

  /// One more than the highest index that was ever allocated.
  [[nodiscard]] std::uint32_t size() const { return size_; }

 private:
  struct Entry {
    Slot slot;
    std::uint32_t next_free = 0;
  };
  static constexpr std::uint32_t chunk_size = 1024;
  using Chunk = std::array<Entry, chunk_size>;

  Entry& entry(std::uint32_t index) {
    return (*chunks_[index / chunk_size].load(std::memory_order_relaxed))[index % chunk_size];
  }

  [[gnu::noinline]] std::uint32_t grow() {
    if (size_ > index_mask)
      fail(MPI_ERR_NO_MEM, "the program holds {} handles of one kind, and can have no more", size_);
    if (size_ % chunk_size == 0) chunks_[size_ / chunk_size].store(new Chunk, std::memory_order_release);
    return size_++;
  }

  std::array<std::atomic<Chunk*>, (index_mask + 1) / chunk_size> chunks_{};
  std::uint32_t size_ = 0;
  std::uint32_t first_free_ = 0;
  std::uint32_t free_count_ = 0;
};

}  // namespace troupe::mpi
