// libsodium's sealed box, which encrypts a text to the holder of a secret key. It does not show who the
// sender was. Keys and boxes are raw bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace troupe {

struct BoxKeys {
  std::string public_key;
  std::string secret_key;
};

BoxKeys make_box_keys();

/// Returns nothing if `public_key` is not a valid key.
std::optional<std::string> seal_box(std::string_view text, std::string_view public_key);

/// Returns nothing unless the box was sealed to these keys, and is intact.
std::optional<std::string> open_box(std::string_view box, const BoxKeys& keys);

}  // namespace troupe
