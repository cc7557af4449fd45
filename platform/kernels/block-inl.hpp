// Loads and stores SIMD vectors, singly or a few at a time, at any alignment. Highway, the SIMD library,
// includes this file once for each instruction set. As in Highway, `D` is a tag type that describes a
// vector's lane type and lane count. The copy and reduction loops use these helpers.
#if defined(TROUPE_KERNELS_BLOCK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TROUPE_KERNELS_BLOCK_INL
#undef TROUPE_KERNELS_BLOCK_INL
#else
#define TROUPE_KERNELS_BLOCK_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr std::size_t cache_line = 64;
/// The smallest size that the processor loads or stores as a vector, and the smallest that a streaming
/// (non-temporal) store can write.
inline constexpr std::size_t min_vector_bytes = 16;

template <class D>
inline constexpr std::size_t lanes_in = hn::MaxLanes(D());
template <class D>
inline constexpr std::size_t bytes_in = lanes_in<D> * sizeof(hn::TFromD<D>);

/// Vectors of consecutive elements, held in registers.
template <class D, std::size_t vectors>
struct Block {
  std::array<hn::Vec<D>, vectors> at;
};

/// Returns the distance from `address` to the next multiple of `alignment`, which must be a power of two.
HWY_INLINE std::size_t bytes_to_alignment(const std::byte* address, std::size_t alignment) {
  return -reinterpret_cast<std::uintptr_t>(address) % alignment;
}

template <std::size_t bytes>
HWY_INLINE void prefetch_lines(const std::byte* from) {
  for (std::size_t offset = 0; offset < bytes; offset += cache_line) {
    __builtin_prefetch(from + offset);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> load(D d, const std::byte* from) {
  if constexpr (bytes_in<D> >= min_vector_bytes) {
    return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(from));
  } else {
    // Highway moves short vectors as scalars, which must be aligned. The compiler removes this copy.
    alignas(min_vector_bytes) std::array<hn::TFromD<D>, lanes_in<D>> lanes;
    std::memcpy(lanes.data(), from, bytes_in<D>);
    return hn::LoadU(d, lanes.data());
  }
}

template <class D>
HWY_INLINE void store(D d, hn::Vec<D> vector, std::byte* to) {
  if constexpr (bytes_in<D> >= min_vector_bytes) {
    hn::StoreU(vector, d, reinterpret_cast<hn::TFromD<D>*>(to));
  } else {
    alignas(min_vector_bytes) std::array<hn::TFromD<D>, lanes_in<D>> lanes;
    hn::StoreU(vector, d, lanes.data());
    std::memcpy(to, lanes.data(), bytes_in<D>);
  }
}

/// Stores a block. If `streaming`, it bypasses the cache where the processor allows: for full vectors at an
/// aligned address. The caller must then call `hwy::FlushStream`.
template <class D, std::size_t vectors>
HWY_INLINE void store(const Block<D, vectors>& block, std::byte* to, bool streaming) {
  if constexpr (vectors > 1 && bytes_in<D> >= min_vector_bytes) {
    if (streaming && bytes_to_alignment(to, bytes_in<D>) == 0) {
      for (std::size_t i = 0; i < vectors; ++i) {
        hn::Stream(block.at[i], D(), reinterpret_cast<hn::TFromD<D>*>(to + i * bytes_in<D>));
      }
      return;
    }
  }
  for (std::size_t i = 0; i < vectors; ++i) {
    store(D(), block.at[i], to + i * bytes_in<D>);
  }
}

/// Joins adjacent vectors in pairs if they are shorter than `min_vector_bytes`, and so too short for
/// streaming stores. That happens after a conversion to a narrower type, such as from float to fp16.
template <class D, std::size_t vectors>
HWY_INLINE auto join_short(const Block<D, vectors>& block) {
#if HWY_TARGET == HWY_SCALAR
  return block;
#else
  if constexpr (vectors > 2 && bytes_in<D> < min_vector_bytes) {
    Block<hn::Twice<D>, vectors / 2> joined;
    for (std::size_t i = 0; i < vectors / 2; ++i) {
      joined.at[i] = hn::Combine(hn::Twice<D>(), block.at[2 * i + 1], block.at[2 * i]);
    }
    return joined;
  } else {
    return block;
  }
#endif
}

}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
