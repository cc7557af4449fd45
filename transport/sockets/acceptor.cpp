#include "transport/sockets/acceptor.hpp"

#include <fmt/core.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include <algorithm>
#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>
#include <atomic>

#include "platform/os/log.hpp"
#include "platform/os/system.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

// A real peer speaks as soon as it has connected. Silent connections get little time, so that a peer behind
// thousands of them is soon reached.
constexpr Seconds time_to_speak = 20ms;

// Enough for a handshake, or else the ranks of a large job would push each other out.
Seconds time_to_prove(Socket& socket) {
  tcp_info path{};  // stays zero for a Unix socket
  socklen_t length = sizeof path;
  getsockopt(socket.native_handle(), IPPROTO_TCP, TCP_INFO, &path, &length);
  return 200ms + 3 * std::min<Seconds>(std::chrono::microseconds(path.tcpi_rtt), 1s);
}

// Over all listeners, because they share the process's descriptors.
std::atomic<std::size_t> unverified_in_process = 0;

bool has_too_many(const UnverifiedConnection::Queue& queue) {
  // A flood at one listener must leave the others some room.
  constexpr std::size_t always_allowed = 32;
  constexpr rlim_t most_in_process = 1024;
  if (queue.size() <= always_allowed) return false;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return unverified_in_process > std::min(descriptors.rlim_cur / 8, most_in_process);
}

Async<> serve_one(Socket socket, std::unique_ptr<UnverifiedConnection> unverified, ConnectionHandler serve) {
  prepare_connection(socket);
  co_await serve(std::move(socket), std::move(unverified));
}

Async<> accept_all(asio::io_context& io, Listener& listener, ConnectionHandler serve,
                   ShortageHandler on_shortage) {
  const auto queue = std::make_shared<UnverifiedConnection::Queue>();
  while (listener.is_open()) {
    // Meanwhile new connections wait in the kernel, where they take no descriptor.
    if (has_too_many(*queue) && !UnverifiedConnection::drop_oldest(*queue)) {
      co_await pause(io, 2ms);
      continue;
    }
    asio::error_code error;
    Socket socket(io);
    co_await listener.async_accept(socket, asio::redirect_error(asio::use_awaitable, error));
    if (error == asio::error::operation_aborted) break;
    if (!error) {
      launch(io, serve_one(std::move(socket), std::make_unique<UnverifiedConnection>(queue), serve),
             log_dropped_connection);
      continue;
    }
    const Error cause = system_failure("accept a peer", error.value());
    warn_once(cause.what());
    const bool is_shortage = error.value() == EMFILE || error.value() == ENFILE;
    if (is_shortage && !queue->empty()) {
      // Strangers may be the cause, and must not fail the job.
      UnverifiedConnection::drop_oldest(*queue);
      co_await pause(io, 2ms);
      continue;
    }
    if (is_shortage) on_shortage(cause);
    co_await pause(io, 100ms);
  }
}

}  // namespace

UnverifiedConnection::UnverifiedConnection(std::shared_ptr<Queue> queue)
    : queue_(std::move(queue)), place_(queue_->insert(queue_->end(), this)) {
  ++unverified_in_process;
}

void UnverifiedConnection::watch(Socket& socket) {
  socket_ = &socket;
  *deadline_ = deadline_after(time_to_speak);
  socket.async_wait(Socket::wait_read, [deadline = deadline_, time = time_to_prove(socket)](
                                           asio::error_code) { *deadline = deadline_after(time); });
}

bool UnverifiedConnection::drop_oldest(Queue& queue) {
  const auto overdue = std::ranges::find_if(
      queue, [now = Clock::now()](const UnverifiedConnection* each) { return *each->deadline_ <= now; });
  if (overdue == queue.end()) return false;
  // This fails whatever waits on the socket, whose owner then closes it.
  asio::error_code already_closed;
  (*overdue)->socket_->shutdown(Socket::shutdown_both, already_closed);
  (*overdue)->leave_queue();
  return true;
}

void UnverifiedConnection::leave_queue() {
  if (!queue_) return;
  std::exchange(queue_, nullptr)->erase(place_);
  --unverified_in_process;
}

void serve_connections(Listener& listener, ConnectionHandler serve, ShortageHandler on_shortage) {
  auto& io = static_cast<asio::io_context&>(asio::query(listener.get_executor(), asio::execution::context));
  launch(io, accept_all(io, listener, std::move(serve), std::move(on_shortage)),
         [](const std::exception_ptr&) {});
}

void log_dropped_connection(const std::exception_ptr& thrown) {
  if (!thrown) return;
  bool notable = false;
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    notable = error.code() == ErrorCode::access_denied || error.code() == ErrorCode::mismatch ||
              error.code() == ErrorCode::system;
  } catch (...) {
    notable = false;  // the other end hung up
  }
  const std::string text = fmt::format("dropped a connection: {}", as_error(thrown).what());
  notable ? warn_once(text) : log(LogLevel::info, text);
}

}  // namespace troupe
