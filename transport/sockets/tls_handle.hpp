// Configures OpenSSL for Troupe's one use of it: TLS 1.3 with a pre-shared key (PSK), an ephemeral key
// exchange and AES-128-GCM. There are no certificates, tickets or older versions. OpenSSL is initialised by
// the first TlsHandle, so a process that encrypts nothing does not pay for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "transport/sockets/keys.hpp"

struct ssl_st;

namespace troupe {

enum class TlsRole : std::uint8_t { dialler, listener };

/// Owns OpenSSL's object for one connection.
class TlsHandle {
 public:
  /// The way by which OpenSSL sends and receives. Each function returns how many bytes it moved.
  class Wire {
   public:
    virtual std::size_t put(std::span<const std::byte> bytes) = 0;
    virtual std::size_t get(std::span<std::byte> bytes) = 0;

   protected:
    ~Wire() = default;
  };

  enum class Progress : std::uint8_t { needs_input, finished, refused };

  /// `wire` must outlive this object. Throws `system` if OpenSSL lacks what Troupe needs.
  TlsHandle(TlsRole role, const Digest& key, Wire& wire);
  TlsHandle(const TlsHandle&) = delete;
  TlsHandle& operator=(const TlsHandle&) = delete;
  ~TlsHandle();

  [[nodiscard]] ssl_st* get() const { return ssl_; }
  /// Takes the handshake as far as the bytes that have arrived allow. `refused` means that the peer lacks the
  /// key, or that its messages were changed on their way.
  Progress continue_handshake();
  /// Whether the peer has used the key. A listener knows that before it sends its first message.
  [[nodiscard]] bool peer_has_key() const;

 private:
  Digest key_;
  ssl_st* ssl_ = nullptr;
};

}  // namespace troupe
