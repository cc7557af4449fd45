// Copies one source to several sinks, bypassing the cache for sinks that ask for streaming stores.
#include <algorithm>

#include "platform/kernels/kernels.hpp"
#include "platform/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "platform/kernels/copy.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "platform/kernels/block-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace troupe::kernels::HWY_NAMESPACE {
namespace {

std::size_t bytes_in_vector() { return bytes_in<hn::ScalableTag<std::uint64_t>>; }

/// Streams only whole cache lines, because a partly written line has to be read from memory anyway.
void stream_bytes(const std::byte* from, std::byte* to, std::size_t bytes) {
  using Full = hn::ScalableTag<std::uint64_t>;
  constexpr std::size_t vectors = 2 * cache_line / bytes_in<Full>;
  constexpr std::size_t step = vectors * bytes_in<Full>;
  std::size_t done = std::min(bytes, bytes_to_alignment(to, cache_line));
  std::memcpy(to, from, done);
  for (; done + step <= bytes; done += step) {
    Block<Full, vectors> block;
    for (std::size_t i = 0; i < vectors; ++i) {
      block.at[i] = load(Full(), from + done + i * bytes_in<Full>);
    }
    store(block, to + done, true);
  }
  std::memcpy(to + done, from + done, bytes - done);
}

/// Copies one small piece to all sinks before the next, so that only the first sink has to fetch the source
/// from beyond the L1 cache.
void copy_pieces(const std::byte* source, std::span<const Sink> sinks, std::size_t bytes) {
  bool streamed = false;
  for (std::size_t offset = 0; offset < bytes; offset += piece_bytes) {
    for (const Sink& sink : sinks) {
      if (sink.data == source) {
        continue;
      }
      // Shift the piece boundaries to this sink's cache-line boundaries, so that no line is written in two
      // parts.
      const std::size_t skew = bytes_to_alignment(sink.data, cache_line);
      const std::size_t begin = offset == 0 ? 0 : std::min(bytes, offset + skew);
      const std::size_t end = std::min(bytes, offset + piece_bytes + skew);
      if (sink.streaming) {
        stream_bytes(source + begin, sink.data + begin, end - begin);
        streamed = true;
      } else {
        std::memcpy(sink.data + begin, source + begin, end - begin);
      }
    }
  }
  if (streamed) {
    hwy::FlushStream();
  }
}

}  // namespace
}  // namespace troupe::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace troupe::kernels {

HWY_EXPORT(bytes_in_vector);
HWY_EXPORT(copy_pieces);

std::size_t vector_bytes() { return HWY_DYNAMIC_DISPATCH(bytes_in_vector)(); }

void copy_in_pieces(const std::byte* source, std::span<const Sink> sinks, std::size_t bytes) {
  HWY_DYNAMIC_DISPATCH(copy_pieces)(source, sinks, bytes);
}

}  // namespace troupe::kernels
#endif
