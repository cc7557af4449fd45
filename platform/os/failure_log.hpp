// The failure log: a file to which a rank (one process of a job) appends its most recent calls when its
// communicator fails, so that the user can see afterwards what each rank was doing.
#pragma once

#include <string>
#include <string_view>

namespace troupe {

/// Returns $TMPDIR/troupe-UID/failures.log, with /tmp as the default for TMPDIR.
std::string default_failure_log_path();

/// Appends `text` in a single write, so that all ranks of a host can share the file, and returns the path
/// that it used. An empty `path` means the default. Once the file reaches 8 MiB, it is renamed to PATH.old,
/// replacing any older one. Throws if the file cannot be written.
std::string append_failure_log(std::string path, std::string_view text);

}  // namespace troupe
