#include "transport/clients/control_socket.hpp"

#include <fmt/core.h>

#include <cstring>

#include "messages/wire.hpp"
#include "transport/sockets/fd_passing.hpp"

namespace troupe::gateway {
namespace {

// Precedes each message on the socket. A doorbell is a prefix whose `bytes` is 0.
struct Prefix {
  std::uint32_t bytes : 31;
  std::uint32_t has_file : 1;
};

}  // namespace

std::string address_of(const std::string& name) {
  std::string address =
      name.find('/') != std::string::npos ? name : std::string(1, '\0') + "troupe-gateway-" + name;
  constexpr std::size_t max_address_bytes = 107;
  if (address.size() > max_address_bytes)
    throw Error(ErrorCode::invalid_argument, fmt::format("\"{}\" is too long for a socket's name", name));
  return address;
}

void ControlSocket::send(const ControlMessage& message, std::shared_ptr<const FileDescriptor> file) {
  queue(encode_control_message(message), std::move(file));
}

void ControlSocket::ring_doorbell() {
  if (outgoing_.empty()) queue("", nullptr);
}

void ControlSocket::queue(const std::string& text, std::shared_ptr<const FileDescriptor> file) {
  const Prefix prefix{static_cast<std::uint32_t>(text.size()) & ~0U >> 1, file ? 1U : 0U};
  outgoing_.push_back(
      {std::string(reinterpret_cast<const char*>(&prefix), sizeof prefix) + text, std::move(file)});
  flush();
}

void ControlSocket::flush() {
  while (!outgoing_.empty()) {
    const auto& [bytes, file] = outgoing_.front();
    const int number = file ? file->get() : -1;
    asio::error_code error;
    sent_ += send_with_descriptors(socket_, asio::buffer(bytes) + sent_,
                                   std::span(&number, file && sent_ == 0 ? 1 : 0), error);
    if (error == asio::error::would_block) return;
    // Later messages would make no sense without this one, so send nothing more.
    if (error) ::shutdown(socket_, SHUT_WR);
    if (!error && sent_ < bytes.size()) continue;
    outgoing_.pop_front();
    sent_ = 0;
  }
}

std::vector<ReceivedMessage> ControlSocket::receive() {
  std::array<char, 16384>
      room;  // NOLINT(cppcoreguidelines-pro-type-member-init): only received bytes are read
  std::optional<ReceivedData> received = receive_with_descriptors(socket_, asio::buffer(room));
  if (!received) return {};
  if (received->truncated) throw system_failure("receive a queue's memory", EMFILE);
  std::ranges::move(received->descriptors, std::back_inserter(files_));
  incoming_.append(room.data(), received->bytes);

  std::vector<ReceivedMessage> messages;
  std::string_view rest = incoming_;
  for (Prefix prefix{}; rest.size() >= sizeof prefix; rest.remove_prefix(sizeof prefix + prefix.bytes)) {
    std::memcpy(&prefix, rest.data(), sizeof prefix);
    if (prefix.bytes > max_message_bytes_)
      throw Error(ErrorCode::limit, fmt::format("a request may have {} bytes at most", max_message_bytes_));
    if (rest.size() < sizeof prefix + prefix.bytes) break;
    if (prefix.bytes == 0) continue;
    messages.push_back({decode_control_message(rest.substr(sizeof prefix, prefix.bytes)), {}});
    if (prefix.has_file == 0 || files_.empty()) continue;
    messages.back().file = std::move(files_.front());
    files_.pop_front();
  }
  incoming_.erase(0, incoming_.size() - rest.size());
  if (files_.size() > 1) throw Error(ErrorCode::protocol, "descriptors came with no word");
  return messages;
}

}  // namespace troupe::gateway
