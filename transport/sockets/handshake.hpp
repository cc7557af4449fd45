// Each end of a new connection proves that it knows the key, before anything else is read.
#pragma once

#include "transport/sockets/keys.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

/// What an end says of itself before it has proved anything, so that a refusal can be explained. It is
/// used at a job's root only, and grants nothing.
struct HandshakeClaim {
  /// A digest of `RootAddress::job`, or 0 for any job.
  std::uint64_t job = 0;
  std::uint32_t user = 0;
  /// -1 unless the dialler uses its default secret.
  std::int32_t rank = -1;
};

/// The other end does not know the key.
struct WrongKey : Error {
  WrongKey(const std::string& what, HandshakeClaim its_claim)
      : Error(ErrorCode::access_denied, what), claim(its_claim) {}

  HandshakeClaim claim;
};

// Both give the other end's claim. They throw WrongKey, access_denied for another user on a Unix socket, and
// peer_lost if the two ends claim different jobs.
// `on_proof` runs when the dialler has proved itself, before the dialler can know that it was admitted.
Async<HandshakeClaim> handshake_as_listener(Socket& socket, Digest key, HandshakeClaim claim = {},
                                            std::function<void()> on_proof = {});
Async<HandshakeClaim> handshake_as_dialler(Socket& socket, Digest key, HandshakeClaim claim = {});

/// Whether the other end is a process of another user in this network namespace.
bool is_another_user(Socket& socket);
/// Throws access_denied if it is.
void require_same_user(Socket& socket);

}  // namespace troupe
