#pragma once

#include <string_view>

namespace troupe {

/// The parts of "HOST:PORT" or "[HOST]:PORT", unchecked. Text with no colon has an empty host.
struct AddressText {
  explicit AddressText(std::string_view text) {
    const std::size_t colon = text.rfind(':');
    if (colon == std::string_view::npos) return;
    host = text.substr(0, colon);
    port = text.substr(colon + 1);
    bracketed = host.starts_with('[') && host.ends_with(']');
    if (bracketed) host = host.substr(1, host.size() - 2);
  }

  std::string_view host;
  std::string_view port;
  bool bracketed = false;
};

}  // namespace troupe
