#include "transport/sockets/acceptor.hpp"

#include <fmt/core.h>
#include <netinet/tcp.h>
#include <poll.h>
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

// A real peer sends as soon as it has connected. Silent connections get little time, so that a real peer that
// is queued behind thousands of them is accepted soon.
constexpr Seconds first_byte_timeout = 20ms;

// A peer that has sent something gets enough time for a handshake. Otherwise the ranks of a large job would
// evict each other.
Seconds handshake_timeout(Socket& socket) {
  tcp_info path{};  // Stays zero for a Unix socket.
  socklen_t length = sizeof path;
  getsockopt(socket.native_handle(), IPPROTO_TCP, TCP_INFO, &path, &length);
  return 200ms + 3 * std::min<Seconds>(std::chrono::microseconds(path.tcpi_rtt), 1s);
}

// Counted over all listeners, because they share the process's descriptors.
std::atomic<std::size_t> unverified_in_process = 0;

bool has_too_many(const UnverifiedConnection::Queue& queue) {
  // A flood at one listener must leave the others some room.
  constexpr std::size_t always_allowed = 32;
  constexpr rlim_t max_in_process = 1024;
  if (queue.size() <= always_allowed) return false;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return unverified_in_process > std::min(descriptors.rlim_cur / 8, max_in_process);
}

Async<> serve_one(Socket socket, std::unique_ptr<UnverifiedConnection> unverified, ConnectionHandler serve) {
  prepare_connection(socket);
  co_await serve(std::move(socket), std::move(unverified));
}

Async<> accept_all(asio::io_context& io, Listener& listener, ConnectionHandler serve,
                   ShortageHandler on_shortage) {
  const auto queue = std::make_shared<UnverifiedConnection::Queue>();
  while (listener.is_open()) {
    // During this pause, new connections wait in the kernel's backlog, where they use no descriptor.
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
    const bool is_shortage = error.value() == EMFILE || error.value() == ENFILE;
    // The kernel reports a shortage even if nobody is waiting to be accepted.
    if (pollfd waiting{listener.native_handle(), POLLIN, 0}; is_shortage && poll(&waiting, 1, 0) == 0) {
      co_await listener.async_wait(Listener::wait_read, asio::redirect_error(asio::use_awaitable, error));
      continue;
    }
    const Error cause = system_failure("accept a peer", error.value());
    warn_unless_repeated(cause.what());
    if (is_shortage && !queue->empty()) {
      // Unverified connections may have caused the shortage, so evict one instead of failing the job.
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
  *deadline_ = deadline_after(first_byte_timeout);
  socket.async_wait(Socket::wait_read, [deadline = deadline_, time = handshake_timeout(socket)](
                                           asio::error_code) { *deadline = deadline_after(time); });
}

bool UnverifiedConnection::drop_oldest(Queue& queue) {
  const auto overdue = std::ranges::find_if(
      queue, [now = Clock::now()](const UnverifiedConnection* each) { return *each->deadline_ <= now; });
  if (overdue == queue.end()) return false;
  // The shutdown fails any operation that is waiting on the socket, and the socket's owner then closes it.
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
    notable = false;  // The other end hung up.
  }
  const std::string text = fmt::format("dropped a connection: {}", as_error(thrown).what());
  notable ? warn_unless_repeated(text) : log(LogLevel::info, text);
}

}  // namespace troupe
