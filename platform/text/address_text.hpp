// Splits a network address that is written as text into its host and its port.
#pragma once

#include <string_view>

namespace troupe {

/// The parts of "HOST:PORT" or "[HOST]:PORT", as views into the given text. Nothing is validated. If the text
/// has no colon, both parts are empty.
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
  /// The host was in square brackets, as an IPv6 address must be. `host` does not include them.
  bool bracketed = false;
};

}  // namespace troupe
