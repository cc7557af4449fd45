#include "platform/text/choice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <troupe/error.hpp>

#include "platform/text/quantity.hpp"

namespace troupe {

void refuse_value(std::string_view source, std::string_view text, std::string_view expected) {
  throw Error(ErrorCode::invalid_argument,
              fmt::format("{} is \"{}\", but must be {}", source, text, expected));
}

std::size_t parse_choice(std::string_view source, std::string_view text,
                         std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, normalized_name(text), normalized_name);
  if (found == names.end()) refuse_value(source, text, fmt::format("one of {}", fmt::join(names, ", ")));
  return found - names.begin();
}

}  // namespace troupe
