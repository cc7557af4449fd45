// Hints to the processor.
#pragma once

namespace troupe {

/// Takes a line back from the core that last read it, so that the fence after a store need not wait for that.
inline void prefetch_to_write(const void* address) {
#if defined(__x86_64__)
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// For each turn of a spin.
inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace troupe
