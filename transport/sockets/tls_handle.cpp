#include "transport/sockets/tls_handle.hpp"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <troupe/error.hpp>

#include "platform/os/forks.hpp"

namespace troupe {
namespace {

// OpenSSL takes process-wide locks while it sets a connection up, and a child that inherited one in its
// locked state could never encrypt. Holding this mutex meanwhile makes a fork wait.
std::mutex openssl_mutex;
[[maybe_unused]] const int openssl_fork_handlers = hold_across_fork<openssl_mutex>();

void require_of_openssl(bool succeeded) {
  if (succeeded) return;
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  throw Error(ErrorCode::system,
              fmt::format("OpenSSL cannot set up TLS 1.3 with AES-128-GCM ({}). Check its configuration, or "
                          "set TROUPE_ENCRYPTION=off if the network can be trusted",
                          reason != nullptr ? reason : "it gives no reason"));
}

// OpenSSL takes a pre-shared key in the form of a session to resume.
SSL_SESSION* session_with_key(SSL* ssl) {
  constexpr std::array<unsigned char, 2> aes_128_gcm_sha256{0x13, 0x01};
  const auto& key = *static_cast<const Digest*>(SSL_get_app_data(ssl));
  const SSL_CIPHER* const cipher = SSL_CIPHER_find(ssl, aes_128_gcm_sha256.data());
  SSL_SESSION* const session = SSL_SESSION_new();
  if (session != nullptr && cipher != nullptr &&
      SSL_SESSION_set1_master_key(session, key.data(), key.size()) == 1 &&
      SSL_SESSION_set_cipher(session, cipher) == 1 &&
      SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1)
    return session;
  SSL_SESSION_free(session);
  return nullptr;
}

int offer_tls_key(SSL* ssl, const EVP_MD* /*hash*/, const unsigned char** identity, std::size_t* length,
                  SSL_SESSION** session) {
  static constexpr std::array<unsigned char, 6> name{'t', 'r', 'o', 'u', 'p', 'e'};
  *identity = name.data();
  *length = name.size();
  *session = session_with_key(ssl);
  return *session != nullptr ? 1 : 0;
}

int find_tls_key(SSL* ssl, const unsigned char* /*identity*/, std::size_t /*length*/, SSL_SESSION** session) {
  *session = session_with_key(ssl);
  return *session != nullptr ? 1 : 0;
}

SSL_CTX* make_tls_context() {
  // Troupe's threads may still be encrypting while the process exits, so OpenSSL must not clean up then.
  require_of_openssl(OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1);
  std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> owner(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* const context = owner.get();
  require_of_openssl(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
                     SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) == 1 &&
                     SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1 &&
                     SSL_CTX_set_num_tickets(context, 0) == 1 && SSL_CTX_set_block_padding(context, 0) == 1);
  SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_psk_use_session_callback(context, offer_tls_key);
  SSL_CTX_set_psk_find_session_callback(context, find_tls_key);
  // A server may ignore the offered key and show a certificate instead. No certificate is good enough.
  SSL_CTX_set_cert_verify_callback(
      context, [](X509_STORE_CTX* /*chain*/, void* /*unused*/) { return 0; }, nullptr);
  return owner.release();
}

TlsHandle::Wire& wire_of(BIO* bio) { return *static_cast<TlsHandle::Wire*>(BIO_get_data(bio)); }

int write_to_wire(BIO* bio, const char* data, std::size_t size, std::size_t* written) {
  *written = wire_of(bio).put(std::as_bytes(std::span(data, size)));
  return *written > 0 ? 1 : 0;
}

// OpenSSL is only ever told to try again. The wire's owner knows whether the socket has in fact failed.
int read_from_wire(BIO* bio, char* data, std::size_t size, std::size_t* read) {
  BIO_clear_retry_flags(bio);
  *read = wire_of(bio).get(std::as_writable_bytes(std::span(data, size)));
  if (*read == 0) BIO_set_retry_read(bio);
  return *read > 0 ? 1 : 0;
}

BIO_METHOD* make_wire_method() {
  BIO_METHOD* const method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "troupe");
  require_of_openssl(method != nullptr);
  BIO_meth_set_write_ex(method, write_to_wire);
  BIO_meth_set_read_ex(method, read_from_wire);
  BIO_meth_set_ctrl(method, [](BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
    return command == BIO_CTRL_FLUSH ? 1L : 0L;
  });
  return method;
}

}  // namespace

TlsHandle::TlsHandle(TlsRole role, const Digest& key, Wire& wire) : key_(key) {
  const std::scoped_lock lock(openssl_mutex);
  static SSL_CTX* const context = make_tls_context();
  static const BIO_METHOD* const method = make_wire_method();
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl(SSL_new(context), SSL_free);
  require_of_openssl(ssl && SSL_set_app_data(ssl.get(), &key_) == 1);
  BIO* const bio = BIO_new(method);
  require_of_openssl(bio != nullptr);
  BIO_set_data(bio, &wire);
  BIO_set_init(bio, 1);
  SSL_set_bio(ssl.get(), bio, bio);
  if (role == TlsRole::dialler) {
    SSL_set_verify(ssl.get(), SSL_VERIFY_PEER, nullptr);
    SSL_set_connect_state(ssl.get());
  } else {
    SSL_set_accept_state(ssl.get());
  }
  ssl_ = ssl.release();
}

TlsHandle::~TlsHandle() {
  const std::scoped_lock lock(openssl_mutex);
  SSL_free(ssl_);
}

TlsHandle::Progress TlsHandle::continue_handshake() {
  const std::scoped_lock lock(openssl_mutex);
  ERR_clear_error();
  const int result = SSL_do_handshake(ssl_);
  if (result == 1) return peer_has_key() ? Progress::finished : Progress::refused;
  if (SSL_get_error(ssl_, result) == SSL_ERROR_WANT_READ) return Progress::needs_input;
  // A failure before the peer has said anything is this host's own.
  require_of_openssl(BIO_number_read(SSL_get_rbio(ssl_)) > 0);
  ERR_clear_error();
  return Progress::refused;
}

bool TlsHandle::peer_has_key() const { return SSL_session_reused(ssl_) == 1; }

}  // namespace troupe
