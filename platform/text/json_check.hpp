// A pass over JSON text that builds nothing, and refuses what would take too much memory to parse.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace troupe {

/// What to do about an object that has one key twice.
enum class DuplicateKeys : std::uint8_t { last_wins, refused };

struct JsonProblem {
  /// Such as "queues[1].batch". Empty for the text as a whole.
  std::string place;
  std::string cause;
};

/// Empty if the text is JSON, with or without comments, within the limits that hold for every kind of file.
std::optional<JsonProblem> check_json(std::string_view text, DuplicateKeys repeats);

}  // namespace troupe
