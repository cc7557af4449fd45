#pragma once

#include "fsm/machine.hpp"
#include "platform/os/log.hpp"

namespace troupe {

/// The one place where a change of state is logged.
template <class Named, class Kind>
[[gnu::cold, gnu::noinline]] void log_transition(const Named& actor, const fsm::Row<Kind>& row) {
  log(LogLevel::trace, actor.name() + ": " + describe(row));
}

}  // namespace troupe
