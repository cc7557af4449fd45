// A forked child has only the thread that forked, so a lock that another thread held would stay taken for
// ever.
#pragma once

#include <pthread.h>

#include <mutex>

namespace troupe {

/// Call this once, for a mutex that the whole process shares. Its holder must take no other such mutex.
template <std::mutex& mutex>
int hold_across_fork() {
  return pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
}

}  // namespace troupe
