// What two ends agree on in a handshake, and what someone between them can see and do.
#include "transport/sockets/handshake.hpp"

#include <gmock/gmock.h>
#include <openssl/ssl.h>

#include <thread>

#include "messages/enum_names.hpp"
#include "tests/transport/sockets/relayed_pair.hpp"

namespace troupe::test {
namespace {

using testing::HasSubstr;

constexpr std::string_view request = "pay 100";
constexpr std::string_view reply = "paid 100";

template <class Exception>
std::optional<Exception> failure_of(const RelayedEnd& end) {
  try {
    if (end.failure) std::rethrow_exception(end.failure);
  } catch (const Exception& exception) {
    return exception;
  } catch (...) {
    return std::nullopt;
  }
  return std::nullopt;
}

// Each end hangs up after its text, so that one which waits for the rest of a forged length gets an error.
Async<> send_last_words(Stream& stream, std::string_view text) {
  co_await write_all(stream, asio::buffer(text));
  stream.socket().shutdown(Socket::shutdown_send);
}

Async<> expect_words(Stream& stream, std::string_view expected) {
  std::string text(expected.size(), 0);
  co_await read_exactly(stream, asio::buffer(text));
  EXPECT_EQ(text, expected);
}

Async<> ask(Stream& stream) {
  co_await send_last_words(stream, request);
  co_await expect_words(stream, reply);
}

Async<> answer(Stream& stream) {
  co_await expect_words(stream, request);
  co_await send_last_words(stream, reply);
}

TEST(Handshake, EncryptsIfEitherEndWantsIt) {
  using enum Encryption;
  for (const Encryption dialler : {off, tcp, required}) {
    for (const Encryption listener : {off, tcp, required}) {
      SCOPED_TRACE(testing::Message() << enum_name(dialler) << " to " << enum_name(listener));
      RelayedPair pair;
      pair.dialler.encryption = dialler;
      pair.listener.encryption = listener;
      pair.run(ask, answer);
      ASSERT_FALSE(pair.dialler.failure || pair.listener.failure);
      const bool expected = dialler == required || listener == required;  // The pair is on loopback.
      EXPECT_EQ(pair.dialler.stream.is_encrypted(), expected);
      EXPECT_EQ(pair.listener.stream.is_encrypted(), expected);
      EXPECT_EQ(pair.to_listener.transcript.find(request) == std::string::npos, expected);
      EXPECT_EQ(pair.to_dialler.transcript.find(reply) == std::string::npos, expected);
    }
  }
}

class EitherHandshake : public testing::TestWithParam<Encryption> {
 protected:
  static void prepare(RelayedPair& pair) {
    pair.dialler.encryption = pair.listener.encryption = GetParam();
    pair.dialler.claim = {7, 1000, 3};
    pair.listener.claim = {7, 2000, -1};
  }
};

INSTANTIATE_TEST_SUITE_P(, EitherHandshake, testing::Values(Encryption::off, Encryption::required),
                         [](const auto& each) { return std::string(enum_name(each.param)); });

TEST_P(EitherHandshake, SwapsClaimsAndReportsTheProofBeforeTheDiallerIsTold) {
  RelayedPair pair;
  prepare(pair);
  int proofs = 0;
  pair.on_proof = [&] {
    ++proofs;
    // Whatever the listener has sent is in the transcript, or still waits at the relay.
    EXPECT_EQ(pair.to_dialler.transcript.size(), opening_bytes);
    EXPECT_EQ(pair.bytes_waiting_for_dialler(), 0U);
  };
  pair.run();
  EXPECT_EQ(proofs, 1);
  EXPECT_EQ(pair.listener.peer_claim.rank, 3);
  EXPECT_EQ(pair.dialler.peer_claim.user, 2000U);
}

TEST_P(EitherHandshake, GivesBothEndsWrongKeyWithTheOthersClaim) {
  RelayedPair pair;
  prepare(pair);
  pair.dialler.key.back() = 1;
  pair.on_proof = [] { ADD_FAILURE() << "a stranger counted as verified"; };
  pair.run();
  const auto at_listener = failure_of<WrongKey>(pair.listener);
  const auto at_dialler = failure_of<WrongKey>(pair.dialler);
  ASSERT_TRUE(at_listener && at_dialler);
  EXPECT_EQ(at_listener->claim.rank, 3);
  EXPECT_EQ(at_dialler->claim.user, 2000U);
  EXPECT_THAT(at_dialler->what(), HasSubstr("TROUPE_SECRET"));
}

TEST_P(EitherHandshake, ThatIsCutOffIsNotMistakenForAWrongKey) {
  for (const auto direction : {&RelayedPair::to_listener, &RelayedPair::to_dialler}) {
    for (const std::size_t bytes : {std::size_t{9}, opening_bytes, opening_bytes + 3, opening_bytes + 20}) {
      RelayedPair pair;
      prepare(pair);
      (pair.*direction).cut_at = bytes;
      pair.run(ask, answer);
      EXPECT_TRUE(failure_of<std::system_error>(pair.dialler)) << bytes;
      EXPECT_TRUE(failure_of<std::system_error>(pair.listener)) << bytes;
    }
  }
}

TEST_P(EitherHandshake, CannotBeReplayed) {
  RelayedPair recorded;
  prepare(recorded);
  recorded.run(ask, answer);
  auto [stranger, accepted] = loopback_sockets(recorded.io);
  asio::write(stranger, asio::buffer(recorded.to_listener.transcript));
  RelayedEnd victim{Stream(std::move(accepted))};
  const auto listen_again = [&]() -> Async<> {
    co_await handshake_as_listener(victim.stream, victim.key, GetParam());
  };
  launch(recorded.io, listen_again(), [&](const std::exception_ptr& thrown) {
    victim.failure = thrown;
    victim.finished = true;
  });
  run_until(recorded.io, [&] { return victim.finished; });
  EXPECT_TRUE(failure_of<WrongKey>(victim));
}

TEST(Handshake, CannotBeDowngraded) {
  for (const bool dialler_wants : {true, false}) {
    for (const bool listener_wants : {true, false}) {
      if (!dialler_wants && !listener_wants) continue;
      RelayedPair pair;
      pair.dialler.encryption = dialler_wants ? Encryption::required : Encryption::off;
      pair.listener.encryption = listener_wants ? Encryption::required : Encryption::off;
      // The last byte of an opening is its sender's wish for TLS.
      if (dialler_wants) pair.to_listener.flip_at = opening_bytes - 1;
      if (listener_wants) pair.to_dialler.flip_at = opening_bytes - 1;
      pair.run();
      EXPECT_TRUE(pair.dialler.failure && pair.listener.failure) << dialler_wants << listener_wants;
    }
  }
}

// `expect_words` fails the test on wrong data.
TEST(Handshake, WithAnyByteChangedGivesAnErrorAndNeverWrongData) {
  RelayedPair honest;
  honest.run(ask, answer);
  for (const auto direction : {&RelayedPair::to_listener, &RelayedPair::to_dialler}) {
    const std::size_t size = (honest.*direction).transcript.size();
    ASSERT_GT(size, 200U);
    for (std::size_t offset = 0; offset < size; ++offset) {
      RelayedPair pair;
      (pair.*direction).flip_at = offset;
      (pair.*direction).flipped_bits = static_cast<char>(1 << offset % 8);
      pair.hangs_up_when_stalled = true;
      pair.run(ask, answer);
      // TLS says to ignore the version in the header of the first record, which is not yet encrypted.
      const bool is_ignored = offset == opening_bytes + 1 || offset == opening_bytes + 2;
      EXPECT_TRUE(is_ignored || pair.dialler.failure || pair.listener.failure) << offset;
    }
  }
}

// Plays a TLS server that lacks the key, and offers a certificate that it has signed itself.
void serve_with_a_certificate(Socket socket) {
  std::string opening(opening_bytes, 0);
  ASSERT_EQ(recv(socket.native_handle(), opening.data(), opening.size(), MSG_WAITALL), opening_bytes);
  asio::write(socket, asio::buffer(opening));

  const std::shared_ptr<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"), EVP_PKEY_free);
  const std::shared_ptr<X509> certificate(X509_new(), X509_free);
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), 0);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  X509_set_pubkey(certificate.get(), key.get());
  ASSERT_GT(X509_sign(certificate.get(), key.get(), nullptr), 0);
  const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  ASSERT_EQ(SSL_CTX_use_cert_and_key(context.get(), certificate.get(), key.get(), nullptr, 1), 1);
  const std::shared_ptr<SSL> ssl(SSL_new(context.get()), SSL_free);
  SSL_set_fd(ssl.get(), socket.native_handle());
  EXPECT_NE(SSL_accept(ssl.get()), 1);
  EXPECT_GT(BIO_number_written(SSL_get_wbio(ssl.get())), 200U) << "the certificate was never sent";
}

TEST(Handshake, RefusesAServerWithACertificateInPlaceOfTheKey) {
  asio::io_context io;
  auto [dialling, accepted] = loopback_sockets(io);
  const std::jthread server(serve_with_a_certificate, std::move(accepted));
  RelayedEnd dialler{Stream(std::move(dialling))};
  const auto dial = [&]() -> Async<> {
    co_await handshake_as_dialler(dialler.stream, dialler.key, Encryption::required);
  };
  launch(io, dial(), [&](const std::exception_ptr& thrown) {
    dialler.failure = thrown;
    dialler.finished = true;
  });
  run_until(io, [&] { return dialler.finished; });
  EXPECT_TRUE(failure_of<WrongKey>(dialler));
}

}  // namespace
}  // namespace troupe::test
