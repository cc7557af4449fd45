#include "cli/queue/base64.hpp"

#include <array>
#include <cstdint>

namespace troupe::cli {
namespace {

constexpr std::string_view base64_digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr int digit_bits = 6;
constexpr int byte_bits = 8;

// The value of each character as a base64 digit, or -1 if it is not a digit.
constexpr auto digit_values = [] {
  std::array<int, 256> values{};
  values.fill(-1);
  for (int value = 0; const unsigned char digit : base64_digits) values[digit] = value++;
  return values;
}();

}  // namespace

std::string to_base64(std::string_view bytes) {
  const std::size_t padded_size = (bytes.size() + 2) / 3 * 4;
  std::string text;
  text.reserve(padded_size);
  std::uint32_t accumulator = 0;
  int bits = 0;
  for (const unsigned char byte : bytes) {
    accumulator = accumulator << byte_bits | byte;
    for (bits += byte_bits; bits >= digit_bits;) {
      bits -= digit_bits;
      text += base64_digits[(accumulator >> bits) % base64_digits.size()];
    }
  }
  if (bits > 0) text += base64_digits[(accumulator << (digit_bits - bits)) % base64_digits.size()];
  text.resize(padded_size, '=');
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3);
  std::uint32_t accumulator = 0;
  int bits = 0;
  for (const unsigned char character : text.substr(0, text.find_last_not_of("=\r\n") + 1)) {
    if (character == '\r' || character == '\n') continue;
    if (digit_values[character] < 0) return std::nullopt;
    accumulator = accumulator << digit_bits | digit_values[character];
    bits += digit_bits;
    if (bits < byte_bits) continue;
    bits -= byte_bits;
    bytes += static_cast<char>(accumulator >> bits);
  }
  // A final group with a single digit is invalid, because six bits do not make a byte.
  if (bits == digit_bits) return std::nullopt;
  return bytes;
}

}  // namespace troupe::cli
