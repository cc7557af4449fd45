// Reads a secret so that the usual ways of saving it give the same bytes.
#pragma once

#include <string>

namespace troupe {

/// The file's bytes, without a byte-order mark or surrounding blanks, and with CRLF as LF. Throws an
/// invalid_argument error if that leaves none, or if a user other than this one or root could change the
/// file.
std::string read_secret_file(const std::string& path);

}  // namespace troupe
