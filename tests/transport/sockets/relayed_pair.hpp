// Two streams on loopback, with a relay between them that records the traffic and can change it.
#pragma once

#include <utility>  // Asio 1.22 uses std::exchange without it

#include <gtest/gtest.h>

#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/write.hpp>

#include "transport/sockets/handshake.hpp"

namespace troupe::test {

inline constexpr std::size_t opening_bytes = 40;

inline std::pair<Socket, Socket> loopback_sockets(asio::io_context& io) {
  Listener listener = listen(io, asio::ip::tcp::endpoint(asio::ip::address_v4::loopback(), 0));
  std::pair<Socket, Socket> ends{Socket(io), Socket(io)};
  ends.first.connect(listener.local_endpoint());
  listener.accept(ends.second);
  prepare_connection(ends.first);
  prepare_connection(ends.second);
  return ends;
}

/// Runs the loop until `done` returns true. A wait of 20 s is a hang, and fails the test.
inline void run_until(asio::io_context& io, const std::function<bool()>& done) {
  while (!done()) {
    io.restart();
    ASSERT_GT(io.run_one_for(std::chrono::seconds(20)), 0U) << "nothing happens any more";
  }
}

/// One direction of the relay.
struct RelayedDirection {
  /// Everything that the sender wrote, before any change.
  std::string transcript;
  /// The offset of the byte that the relay changes, and the bits that it flips there.
  std::size_t flip_at = std::string::npos;
  char flipped_bits = 1;
  /// The relay passes this many bytes, and then ends the connection.
  std::size_t cut_at = std::string::npos;
};

/// One of the two ends, and what became of it.
struct RelayedEnd {
  Stream stream;
  Digest key{};
  Encryption encryption = Encryption::required;
  HandshakeClaim claim{};

  HandshakeClaim peer_claim{};
  std::exception_ptr failure{};
  bool finished = false;
};

class RelayedPair {
 public:
  using Script = std::function<Async<>(Stream&)>;

  RelayedPair() {
    auto [dialling, near] = loopback_sockets(io);
    auto [far, listening] = loopback_sockets(io);
    dialler.stream = Stream(std::move(dialling));
    listener.stream = Stream(std::move(listening));
    near_ = std::move(near);
    far_ = std::move(far);
  }

  /// Each end runs its handshake and then its script, if it has one. An end that fails hangs up.
  void run(const Script& dialler_script = {}, const Script& listener_script = {}) {
    launch(io, forward(near_, far_, to_listener), [](const std::exception_ptr&) {});
    launch(io, forward(far_, near_, to_dialler), [](const std::exception_ptr&) {});
    start(dialler, dialler_script);
    start(listener, listener_script);
    const auto finished = [&] { return dialler.finished && listener.finished; };
    if (hangs_up_when_stalled) {
      while (!finished() && io.run_one_for(std::chrono::milliseconds(250)) > 0) continue;
      asio::error_code ignored;
      near_.shutdown(Socket::shutdown_send, ignored);
      far_.shutdown(Socket::shutdown_send, ignored);
    }
    run_until(io, finished);
  }

  /// What the listener has sent, and the relay has not read yet.
  [[nodiscard]] std::size_t bytes_waiting_for_dialler() const { return far_.available(); }

  asio::io_context io;
  RelayedEnd dialler{Stream(Socket(io))};
  RelayedEnd listener{Stream(Socket(io))};
  RelayedDirection to_listener;
  RelayedDirection to_dialler;
  std::function<void()> on_proof;
  /// A forged length can leave both ends waiting for each other. In a job, a timeout ends that wait.
  bool hangs_up_when_stalled = false;

 private:
  void start(RelayedEnd& end, const Script& script) {
    launch(io, play(end, script), [&end](const std::exception_ptr& thrown) {
      end.failure = thrown;
      end.finished = true;
      asio::error_code ignored;
      if (thrown) end.stream.socket().shutdown(Socket::shutdown_send, ignored);
    });
  }

  Async<> play(RelayedEnd& end, Script script) {
    if (&end == &dialler) {
      end.peer_claim = co_await handshake_as_dialler(end.stream, end.key, end.encryption, end.claim);
    } else {
      end.peer_claim =
          co_await handshake_as_listener(end.stream, end.key, end.encryption, end.claim, on_proof);
    }
    if (script) co_await script(end.stream);
  }

  static Async<> forward(Socket& from, Socket& to, RelayedDirection& direction) {
    std::string piece;
    asio::error_code error;
    while (direction.transcript.size() < direction.cut_at) {
      const std::size_t start = direction.transcript.size();
      piece.resize(std::min<std::size_t>(4096, direction.cut_at - start));
      const std::size_t size = co_await from.async_read_some(
          asio::buffer(piece), asio::redirect_error(asio::use_awaitable, error));
      if (error) break;
      piece.resize(size);
      direction.transcript += piece;
      if (direction.flip_at >= start && direction.flip_at - start < size) {
        char& byte = piece[direction.flip_at - start];
        byte = static_cast<char>(byte ^ direction.flipped_bits);
      }
      co_await asio::async_write(to, asio::buffer(piece), asio::use_awaitable);
    }
    to.shutdown(Socket::shutdown_send, error);
  }

  Socket near_{io};
  Socket far_{io};
};

}  // namespace troupe::test
