// Makes a process-wide mutex safe across fork(). The child has only the thread that forked, so a mutex that
// another thread held at that moment would stay locked forever.
#pragma once

#include <pthread.h>

#include <mutex>

namespace troupe {

/// Makes every fork() lock `mutex` first, and unlock it afterwards in both parent and child. Call this once
/// for each mutex. A thread that holds the mutex must not lock another one that is registered here, or a fork
/// could deadlock. Returns the result of pthread_atfork. That is 0 on success.
template <std::mutex& mutex>
int hold_across_fork() {
  return pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
}

}  // namespace troupe
