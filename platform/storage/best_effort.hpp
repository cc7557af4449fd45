// For disk work whose failure must not fail the commit that it follows.
#pragma once

#include <exception>

#include "platform/os/log.hpp"

namespace troupe::storage {

/// Gives false, and logs the cause, if `work` throws.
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
