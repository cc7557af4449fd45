#include "platform/os/asymmetric_fence.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace troupe {
namespace {

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// This runs when the library is loaded, because it takes milliseconds once the process has a second thread.
std::atomic<bool> is_available = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);

}  // namespace

bool has_asymmetric_fences() { return is_available.load(std::memory_order_relaxed); }

void heavy_fence() {
  if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
  // The program has forbidden the call since, as with a seccomp filter. No processor holds a store back for
  // more than microseconds, so waiting has the same effect for the fences that are still in use.
  is_available.store(false, std::memory_order_relaxed);
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace troupe
