// The file in which ranks that fail leave their last calls.
#pragma once

#include <string>
#include <string_view>

namespace troupe {

/// In a folder of this user's own, under the temporary one.
std::string default_failure_log_path();

/// Adds the text in one piece, so that all ranks of a host can share the file, and gives its path. An empty
/// `path` means the default. A file that has reached 8 MiB becomes PATH.old, in place of the last such one.
std::string append_failure_log(std::string path, std::string_view text);

}  // namespace troupe
