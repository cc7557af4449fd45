// Validates JSON text without building a document, so that input that would take too much memory is rejected
// before it is parsed. JsonNode calls it for every file that it reads.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

/// What to do when an object has the same key twice.
enum class DuplicateKeys : std::uint8_t { last_wins, refused };

/// Why some text was rejected.
struct JsonProblem {
  /// The location of the problem, such as "queues[1].batch". Empty if it concerns the whole text.
  std::string location;
  std::string cause;
};

/// Returns the first problem, or nothing if the text is valid JSON within the limits: 100 levels of nesting,
/// a million values, and about 2 MiB for one string. Comments are allowed.
std::optional<JsonProblem> check_json(std::string_view text, DuplicateKeys duplicate_keys);

}  // namespace troupe
