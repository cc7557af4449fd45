#include "transport/sockets/setup_messages.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "messages/wire.hpp"

namespace troupe {
namespace {

constexpr std::uint32_t max_setup_message_bytes = 256U << 20;

std::string with_length(const std::string& encoded) {
  const auto length = static_cast<std::uint32_t>(encoded.size());
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + encoded;
}

}  // namespace

Async<> write_message(Stream& stream, std::string encoded) {
  encoded = with_length(encoded);
  co_await write_all(stream, asio::buffer(encoded));
}

void write_message_now(Stream& stream, const SetupMessage& message) {
  const std::string text = with_length(encode(message));
  for (asio::const_buffer rest = asio::buffer(text); rest.size() > 0 || stream.has_unsent();) {
    asio::error_code error;
    rest += stream.write_some({&rest, 1}, 0, error);
    if (error) throw std::system_error(error);
  }
}

Async<SetupMessage> read_message(Stream& stream) {
  std::uint32_t length = 0;
  co_await read_exactly(stream, asio::buffer(&length, sizeof length));
  if (length > max_setup_message_bytes) {
    throw Error(ErrorCode::protocol, fmt::format("a control message claims {} bytes", length));
  }
  // The text grows as bytes arrive, so a false length cannot force a large allocation.
  constexpr std::size_t step = 64 << 10;
  std::string text;
  while (text.size() < length) {
    const std::size_t start = text.size();
    text.resize(std::min<std::size_t>(length, start + step));
    co_await read_exactly(stream, asio::buffer(text) + start);
  }
  co_return decode_setup(text);
}

}  // namespace troupe
