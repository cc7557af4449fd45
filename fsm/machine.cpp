#include "fsm/machine.hpp"

#include <fmt/core.h>

#include <atomic>

namespace troupe::fsm {
namespace {

// The count orders nothing else, so relaxed accesses are enough.
std::atomic<std::uint64_t> missing_count = 0;

}  // namespace

std::uint64_t missing_transitions() { return missing_count.load(std::memory_order_relaxed); }

Error no_transition(std::string_view owner, std::string_view state, std::string_view event) {
  missing_count.fetch_add(1, std::memory_order_relaxed);
  return {ErrorCode::internal,
          fmt::format("{} has no transition for event {} in state {}; please report this bug", owner, event,
                      state)};
}

}  // namespace troupe::fsm
