// The innermost loops of packing. Each chooses its instructions once for a size, because a call of memcpy for
// every few bytes would cost several times as much as moving them. Addresses are integers here, since they
// may be relative to MPI_BOTTOM.
#pragma once

#include <cstdint>
#include <cstring>

namespace troupe::mpi {

inline void move_bytes(std::uintptr_t to, std::uintptr_t from, std::size_t size) {
  std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), size);
}

/// Calls `loop` with a function (to, from) that copies `size` bytes. The size must not be 0.
template <class Loop>
[[gnu::always_inline]] inline void with_move(std::size_t size, Loop loop) {
  // Two moves that overlap cover any size up to twice their width.
  const auto in_moves_of = [&]<std::size_t width>() {
    if (size == width)
      return loop([](std::uintptr_t to, std::uintptr_t from) { move_bytes(to, from, width); });
    loop([last = size - width](std::uintptr_t to, std::uintptr_t from) {
      move_bytes(to, from, width);
      move_bytes(to + last, from + last, width);
    });
  };
  if (size == 1) return loop([](std::uintptr_t to, std::uintptr_t from) { move_bytes(to, from, 1); });
  if (size < 4) return in_moves_of.template operator()<2>();
  if (size < 8) return in_moves_of.template operator()<4>();
  if (size < 16) return in_moves_of.template operator()<8>();
  if (size < 32) return in_moves_of.template operator()<16>();
  if (size <= 64) return in_moves_of.template operator()<32>();
  loop([size](std::uintptr_t to, std::uintptr_t from) { move_bytes(to, from, size); });
}

[[gnu::noinline]] inline void move_strided(std::uintptr_t to, std::ptrdiff_t to_stride, std::uintptr_t from,
                                           std::ptrdiff_t from_stride, std::size_t count, std::size_t size) {
  with_move(size, [=](auto move) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < count; ++i) move(to + i * to_stride, from + i * from_stride);
  });
}

}  // namespace troupe::mpi
