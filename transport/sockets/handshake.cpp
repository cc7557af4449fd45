#include "transport/sockets/handshake.hpp"

#include <fmt/core.h>

#include <asio/read.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/write.hpp>
#include <cstring>

#include "messages/protocol.hpp"

namespace troupe {
namespace {

constexpr std::array<char, 6> magic{'T', 'R', 'O', 'U', 'P', 'E'};

struct Opening {
  std::array<char, 6> name = magic;
  std::uint16_t version = protocol_version;
  Digest nonce{};
};

Async<> write(Socket& socket, const void* data, std::size_t bytes) {
  co_await asio::async_write(socket, asio::buffer(data, bytes), asio::use_awaitable);
}

Async<> read(Socket& socket, void* data, std::size_t bytes) {
  co_await asio::async_read(socket, asio::buffer(data, bytes), asio::use_awaitable);
}

// A nonce starts with its sender's claim, so that the proofs also cover the claim. The other 16 bytes are
// random.
Digest make_nonce(HandshakeClaim claim) {
  static_assert(sizeof claim == 16);
  Digest nonce = random_digest();
  std::memcpy(nonce.data(), &claim, sizeof claim);
  return nonce;
}

HandshakeClaim claim_in(const Digest& nonce) {
  HandshakeClaim claim;
  std::memcpy(static_cast<void*>(&claim), nonce.data(), sizeof claim);
  return claim;
}

// Sends this end's nonce, and returns the other end's.
Async<Digest> swap_nonces(Socket& socket, Digest nonce) {
  Opening opening{.nonce = nonce};
  co_await write(socket, &opening, sizeof opening);
  co_await read(socket, &opening, sizeof opening);
  const std::string other = describe(socket.remote_endpoint());
  if (opening.name != magic) throw Error(ErrorCode::protocol, other + " does not speak Troupe's protocol");
  if (opening.version != protocol_version)
    throw protocol_mismatch("the process at " + other, opening.version, "this one");
  if (!ip_of(socket.local_endpoint())) require_same_user(socket);
  const std::uint64_t our_job = claim_in(nonce).job;
  const std::uint64_t their_job = claim_in(opening.nonce).job;
  if (our_job != 0 && their_job != 0 && our_job != their_job)
    throw Error(ErrorCode::peer_lost, fmt::format("the process at {} belongs to another job", other));
  co_return opening.nonce;
}

WrongKey wrong_key(const Socket& socket, const Digest& their_nonce) {
  return {fmt::format("the process at {} has another TROUPE_SECRET, or belongs to another job",
                      describe(socket.remote_endpoint())),
          claim_in(their_nonce)};
}

}  // namespace

// The dialler proves itself first, so that a stranger who connects receives no hash from which to guess the
// secret.
Async<HandshakeClaim> handshake_as_listener(Socket& socket, Digest key, HandshakeClaim claim,
                                            std::function<void()> on_proof) {
  const Digest mine = make_nonce(claim);
  const Digest theirs = co_await swap_nonces(socket, mine);
  Digest proof{};
  co_await read(socket, &proof, sizeof proof);
  const bool known = digests_equal(proof, make_proof(key, 'D', mine, theirs));
  if (known && on_proof) on_proof();
  const WrongKey refusal = wrong_key(socket, theirs);
  proof = known ? make_proof(key, 'L', mine, theirs) : Digest();
  co_await write(socket, &proof, sizeof proof);
  if (!known) throw WrongKey(refusal);
  co_return claim_in(theirs);
}

Async<HandshakeClaim> handshake_as_dialler(Socket& socket, Digest key, HandshakeClaim claim) {
  const Digest mine = make_nonce(claim);
  const Digest theirs = co_await swap_nonces(socket, mine);
  Digest proof = make_proof(key, 'D', theirs, mine);
  co_await write(socket, &proof, sizeof proof);
  co_await read(socket, &proof, sizeof proof);
  if (!digests_equal(proof, make_proof(key, 'L', theirs, mine))) throw wrong_key(socket, theirs);
  co_return claim_in(theirs);
}

}  // namespace troupe
