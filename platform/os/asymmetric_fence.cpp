#include "platform/os/asymmetric_fence.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace troupe {
namespace {

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// This runs when the library is loaded, because it takes milliseconds once the process has a second thread.
const bool is_registered = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);

}  // namespace

bool has_asymmetric_fences() { return is_registered; }

void heavy_fence() {
  while (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    // A process that was restored from a checkpoint may have lost its registration.
    if (errno == ENOMEM || (errno == EPERM && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)))
      continue;
    std::perror("troupe: membarrier, which worked when the library was loaded");
    std::abort();
  }
}

}  // namespace troupe
