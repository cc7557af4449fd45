// A pair of memory fences, of which one is free and the other is a system call (Linux's membarrier). They
// order memory as two ordinary fences would, and suit two threads of which one acts far more often.
//
// An atomic read-modify-write takes about as long as a hundred other instructions, so the few that a small
// call would need are a large part of its cost.
#pragma once

#include <atomic>

namespace troupe {

/// False if the kernel lacks or refuses the system call. No new use of the fences may then begin.
bool has_asymmetric_fences();

inline void light_fence() { std::atomic_signal_fence(std::memory_order_seq_cst); }

/// Interrupts each running thread of this process, which takes a few microseconds.
void heavy_fence();

/// Returns a value that no other living thread has, and that is never null.
inline const void* this_thread_id() { return __builtin_thread_pointer(); }

}  // namespace troupe
