#include "cli/check/control_link.hpp"

#include <array>
#include <span>

namespace troupe::cli {
namespace {

constexpr std::size_t piece_bytes = 512;
constexpr std::size_t max_control_bytes = std::size_t{1} << 20;

}  // namespace

// A piece that is not full is the last, and needs no acknowledgement.
void ControlLink::send(const nlohmann::json& message, Seconds timeout) {
  const int peer = 1 - pair_.rank();
  const std::string text = message.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  for (std::span rest = std::as_bytes(std::span(text));; rest = rest.subspan(piece_bytes)) {
    pair_.send(rest.first(std::min(rest.size(), piece_bytes)), peer, 0, {.timeout = timeout}).get();
    if (rest.size() < piece_bytes) return;
    pair_.recv(std::span<std::byte>(), peer, 0, {.timeout = timeout}).get();
  }
}

nlohmann::json ControlLink::receive(Seconds timeout) {
  const int peer = 1 - pair_.rank();
  std::string text;
  std::array<char, piece_bytes> piece{};
  while (text.size() < max_control_bytes) {
    const Received received =
        pair_.recv(std::as_writable_bytes(std::span(piece)), peer, 0, {.timeout = timeout}).get();
    text.append(piece.data(), received.count);
    if (received.count < piece_bytes) return nlohmann::json::parse(text);
    pair_.send(std::span<const std::byte>(), peer, 0, {.timeout = timeout}).get();
  }
  throw Error(ErrorCode::protocol, "its message is too long");
}

}  // namespace troupe::cli
