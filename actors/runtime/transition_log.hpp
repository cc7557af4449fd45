// Logging of state machine transitions, for TROUPE_LOG=trace.
#pragma once

#include "fsm/machine.hpp"
#include "platform/os/log.hpp"

namespace troupe {

/// Logs a line with the actor's `name()`, a colon, and the row of its transition table that it has just
/// taken. `Protocol` is the struct that declares the table's states and events. The text is always built, so
/// callers first check Loop::tracing.
template <class NamedActor, class Protocol>
[[gnu::cold, gnu::noinline]] void log_transition(const NamedActor& actor, const fsm::Row<Protocol>& row) {
  log(LogLevel::trace, actor.name() + ": " + describe(row));
}

}  // namespace troupe
