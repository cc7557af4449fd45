// The short forms of `troupe route`, as the JSON that Gateway::change takes.
#pragma once

#include <string>

#include "cli/command.hpp"

namespace troupe::cli {

/// `verb` is "add" or "remove", and `section` a key of the gateway file, such as "queues". The caller has
/// counted the words.
std::string edits_for(const std::string& verb, const std::string& section, const Args& words, bool discard);

}  // namespace troupe::cli
