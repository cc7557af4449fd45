// Runs optional disk work whose failure must not fail the main operation, such as deleting an obsolete file
// after new data has been stored.
#pragma once

#include <exception>

#include "platform/os/log.hpp"

namespace troupe::storage {

/// Calls `work`, and returns true. If `work` throws, logs the error at the `info` level and returns false.
template <class Work>
bool best_effort(Work work) {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    log(LogLevel::info, error.what());
    return false;
  }
}

}  // namespace troupe::storage
