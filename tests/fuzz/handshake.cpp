// Fuzzes the handshake with which every socket starts, and the first message after it.
#include <utility>  // Asio 1.22 uses std::exchange without it

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "messages/wire.hpp"
#include "tests/fuzz/target.hpp"
#include "transport/sockets/handshake.hpp"
#include "transport/sockets/setup_messages.hpp"
#include "transport/sockets/tls_handle.hpp"

namespace troupe::fuzz {
namespace {

constexpr std::size_t name_bytes = 8;
constexpr std::size_t opening_bytes = name_bytes + sizeof(Digest);
constexpr std::size_t handshake_bytes = opening_bytes + sizeof(Digest);

Async<> greet(Socket socket, Digest key, bool listens, bool& admitted) {
  Stream stream(std::move(socket));
  if (listens) {
    co_await handshake_as_listener(stream, key, Encryption::tcp);
  } else {
    co_await handshake_as_dialler(stream, key, Encryption::tcp);
  }
  admitted = true;
  co_await read_message(stream);
}

// The first TLS message of a dialler that has the wrong key.
std::string client_hello() {
  struct Recorder final : TlsHandle::Wire {
    std::size_t put(std::span<const std::byte> bytes) override {
      text.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
      return bytes.size();
    }
    std::size_t get(std::span<std::byte> /*bytes*/) override { return 0; }

    std::string text;
  } recorder;
  TlsHandle(TlsRole::dialler, Digest(), recorder).continue_handshake();
  return recorder.text;
}

std::string receive(const FileDescriptor& socket, std::size_t most) {
  std::string bytes(most, 0);
  bytes.resize(std::max<ssize_t>(recv(socket.get(), bytes.data(), most, MSG_DONTWAIT), 0));
  return bytes;
}

// The first byte picks the role. A fuzzer cannot guess a valid proof, so the next bytes say which bits to
// flip in an honest peer's name and proof. The nonce, and the message after the proof, are sent unchanged.
// If the nonce asks for TLS, all that follows it is a stranger's attempt at a TLS handshake.
void read_handshake(std::string_view input) {
  if (input.empty()) return;
  const bool listens = input.front() % 2 == 0;
  std::string script(input.substr(1, 4096));
  const auto unflipped = [&](std::size_t start, std::size_t end) {
    return script.size() >= end && script.find_first_not_of('\0', start) >= end;
  };
  const auto flip = [&](std::size_t start, std::string_view honest) {
    for (std::size_t i = 0; i < honest.size() && start + i < script.size(); ++i)
      script[start + i] = static_cast<char>(script[start + i] ^ honest[i]);
  };
  const bool asks_for_tls = script.size() >= opening_bytes && script[opening_bytes - 1] != 0;
  const bool honest = !asks_for_tls && unflipped(0, name_bytes) && unflipped(opening_bytes, handshake_bytes);

  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "make a pair of sockets");
  const FileDescriptor peer(ends[1]);
  asio::io_context io;
  static const Digest key = derive_key("secret", "job");
  bool admitted = false;
  std::exception_ptr thrown;
  launch(io, greet(Socket(io, {AF_UNIX, 0}, ends[0]), key, listens, admitted),
         [&](std::exception_ptr outcome) { thrown = std::move(outcome); });
  io.poll();

  const std::string opening = receive(peer, opening_bytes);
  require(opening.size() == opening_bytes, "each end opens at once");
  Digest theirs{};
  Digest ours{};
  opening.copy(reinterpret_cast<char*>(theirs.data()), theirs.size(), name_bytes);
  script.copy(reinterpret_cast<char*>(ours.data()), ours.size(), std::min(name_bytes, script.size()));
  flip(0, opening.substr(0, name_bytes));
  const Digest proof = listens ? make_proof(key, 'D', theirs, ours) : make_proof(key, 'L', ours, theirs);
  if (!asks_for_tls) flip(opening_bytes, bytes_of(proof));
  checked(send(peer.get(), script.data(), script.size(), MSG_NOSIGNAL), "send the script");
  shutdown(peer.get(), SHUT_WR);
  io.run();

  require(admitted == honest, "just those who know the key are admitted");
  if (asks_for_tls) return;  // No input has the key, so even a seed is refused.
  require(admitted || !listens || receive(peer, sizeof(Digest)).find_first_not_of('\0') == std::string::npos,
          "a listener proves nothing to a stranger");
  if (thrown) throw Error(ErrorCode::protocol, as_error(thrown).what());
}

}  // namespace

Target handshake() {
  const std::string message = encode(SetupMessage(Welcome{}));
  const std::string script =
      std::string(handshake_bytes, 0) + bytes_of(static_cast<std::uint32_t>(message.size())) + message;
  const std::string tls = std::string(opening_bytes - 1, 0) + '\1' + client_hello();
  return {{'0' + script, '1' + script, '0' + tls, '1' + tls}, read_handshake, ErrorCode::protocol};
}

}  // namespace troupe::fuzz
