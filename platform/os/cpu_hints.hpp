// Performance hints to the processor, for code that polls shared memory.
#pragma once

namespace troupe {

/// Starts fetching the cache line at `address` for writing. If another core last read the line, this saves a
/// later store, and the fence after it, from waiting for ownership.
inline void prefetch_to_write(const void* address) {
#if defined(__x86_64__)
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Tells the processor that the thread is spinning. Call it in each iteration of a busy-wait loop.
inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace troupe
