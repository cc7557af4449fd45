// Logging of state machine transitions, for TROUPE_LOG=trace.
#pragma once

#include "fsm/machine.hpp"
#include "platform/os/log.hpp"

namespace troupe {

/// Logs the row of a transition table that `actor` has just taken, after the actor's `name()`.
template <class Named, class Kind>
[[gnu::cold, gnu::noinline]] void log_transition(const Named& actor, const fsm::Row<Kind>& row) {
  log(LogLevel::trace, actor.name() + ": " + describe(row));
}

}  // namespace troupe
