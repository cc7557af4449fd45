// Translates the actions of `troupe route`, such as `add-queue jobs depth=64`, into the JSON edit that
// `Gateway::change` takes.
#pragma once

#include <string>

#include "cli/command.hpp"

namespace troupe::cli {

/// Returns the JSON edit. `verb` is "add" or "remove", and `section` is a key of the gateway file, such as
/// "queues". `words` are the action's arguments, whose number the caller must have checked. `discard` allows
/// the removal of something that still holds messages.
std::string edits_for(const std::string& verb, const std::string& section, const Args& words, bool discard);

}  // namespace troupe::cli
