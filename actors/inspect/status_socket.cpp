#include "actors/inspect/status_socket.hpp"

#include <fmt/core.h>

#include <utility>  // Asio 1.22 uses std::exchange without it

#include <asio/use_awaitable.hpp>
#include <asio/write.hpp>

#include "platform/os/log.hpp"
#include "platform/os/system.hpp"
#include "transport/sockets/acceptor.hpp"
#include "transport/sockets/handshake.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe {
namespace {

constexpr Seconds time_to_read{10};

Async<> serve(Socket socket, std::unique_ptr<UnverifiedConnection> unverified,
              std::function<std::string()> answer) {
  unverified->watch(socket);
  try {
    require_same_user(socket);
  } catch (const Error&) {
    co_return;  // log nothing, or any user could write to this job's log
  }
  const SocketTimeout limit(socket, time_to_read);
  const std::string text = answer();
  co_await asio::async_write(socket, asio::buffer(text), asio::use_awaitable);
}

}  // namespace

struct StatusSocket::Open {
  explicit Open(Listener opened) : listener(std::move(opened)), hidden(listener.native_handle()) {}

  Listener listener;
  CloseOnFork hidden;
};

StatusSocket::StatusSocket(asio::io_context& io, const RankIdentity& identity,
                           std::function<std::string()> answer) {
  try {
    // The random suffix keeps another process from taking the name first.
    open_ = std::make_unique<Open>(listen(io, local_endpoint(socket_name(identity) + random_token())));
  } catch (const Error& error) {
    log(LogLevel::info, fmt::format("troupe status will not list rank {}: {}", identity.rank, error.what()));
  }
  if (!open_ || !answer) return;
  serve_connections(
      open_->listener,
      [answer = std::move(answer)](Socket socket, std::unique_ptr<UnverifiedConnection> unverified) {
        return serve(std::move(socket), std::move(unverified), answer);
      },
      [](const Error&) {});
}

StatusSocket::~StatusSocket() = default;

}  // namespace troupe
