// Reads a shared secret from a file, in a way that gives the same bytes whichever editor or system saved it.
#pragma once

#include <string>

namespace troupe {

/// Returns the file's content without a byte-order mark or surrounding white space, and with CRLF converted
/// to LF. Throws an invalid_argument error if nothing is left, or if anyone but the current user or the
/// superuser could change the file, and so replace the secret.
std::string read_secret_file(const std::string& path);

}  // namespace troupe
