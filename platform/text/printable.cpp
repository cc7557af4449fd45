#include "platform/text/printable.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <locale>

namespace troupe {
namespace {

struct Character {
  char32_t point;
  /// The length of the character's encoding, or 0 if the text does not start with valid UTF-8.
  std::size_t bytes;
};

Character first_character(std::string_view text) {
  static const auto& utf8 =
      std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* const begin = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* next = begin;
  char32_t point = 0;
  char32_t* written = nullptr;
  std::mbstate_t state{};
  utf8.in(state, begin, begin + text.size(), next, &point, &point + 1, written);
  return {point, static_cast<std::size_t>(next - begin)};
}

bool is_control(char32_t point) { return point < 0x20 || (point >= 0x7f && point <= 0x9f); }

// True for Unicode's line and paragraph separators, and for the controls that change the direction of text.
bool changes_layout(char32_t point) {
  return (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [point, bytes] = first_character(text);
    if (bytes == 0) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else if (is_control(point) || changes_layout(point)) {
      shown += fmt::format("\\u{:04x}", static_cast<unsigned>(point));
    } else {
      shown += text.substr(0, bytes);
    }
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return shown;
}

bool has_control_character(std::string_view text) {
  while (!text.empty()) {
    const auto [point, bytes] = first_character(text);
    if (bytes > 0 && is_control(point)) return true;
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return false;
}

}  // namespace troupe
