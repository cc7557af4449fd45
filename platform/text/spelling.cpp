#include "platform/text/spelling.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "platform/text/quantity.hpp"

namespace troupe {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> older(to.size() + 1);
  std::vector<std::size_t> old(to.size() + 1);
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= from.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

std::string_view closest_spelling(std::string_view word, std::span<const std::string_view> choices) {
  constexpr std::size_t max_chars = 64;
  const std::string plain = normalized_name(word.substr(0, max_chars));
  std::string_view best;
  std::size_t best_distance = max_chars;
  for (const std::string_view choice : choices) {
    const std::string other = normalized_name(choice);
    const std::size_t distance = edit_distance(plain, other);
    const bool is_part = plain.size() > 2 && other.find(plain) != std::string::npos;
    if (distance < best_distance && (is_part || distance <= (other.size() + 2) / 3)) {
      best = choice;
      best_distance = distance;
    }
  }
  return best;
}

}  // namespace troupe
