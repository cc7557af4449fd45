#include "transport/sockets/acceptor.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <asio/redirect_error.hpp>
#include <asio/use_awaitable.hpp>
#include <atomic>

#include "platform/log.hpp"
#include "platform/system.hpp"

namespace troupe {
namespace {

using namespace std::chrono_literals;

// A real peer speaks first, and has done so by the time that it leaves a long backlog. It gets time for a
// handshake over a long path, or else the ranks of a large job would push each other out. Silent connections
// get little, so that a peer behind thousands of them is soon reached.
Seconds time_to_prove(const Socket& socket) {
  asio::error_code already_closed;
  return socket.available(already_closed) > 0 ? 200ms : 20ms;
}

// Over all listeners, because they share the process's descriptors.
std::atomic<std::size_t> unverified_in_process = 0;

bool has_too_many(const Unverified::Queue& queue) {
  // A flood at one listener must leave the others some room.
  constexpr std::size_t always_allowed = 32;
  constexpr rlim_t most_in_process = 1024;
  if (queue.size() <= always_allowed) return false;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return unverified_in_process > std::min(descriptors.rlim_cur / 8, most_in_process);
}

Async<> serve_one(Socket socket, std::unique_ptr<Unverified> unverified, Serve serve) {
  prepare_connection(socket);
  co_await serve(std::move(socket), std::move(unverified));
}

Async<> accept_all(asio::io_context& io, Listener& listener, Serve serve, OnShortage on_shortage) {
  const auto queue = std::make_shared<Unverified::Queue>();
  while (listener.is_open()) {
    // Meanwhile new connections wait in the kernel, where they take no descriptor.
    if (has_too_many(*queue) && !queue->front()->try_to_drop()) {
      co_await pause(io, 2ms);
      continue;
    }
    asio::error_code error;
    Socket socket(io);
    co_await listener.async_accept(socket, asio::redirect_error(asio::use_awaitable, error));
    if (error == asio::error::operation_aborted) break;
    if (!error) {
      auto unverified = std::make_unique<Unverified>(queue, time_to_prove(socket));
      launch(io, serve_one(std::move(socket), std::move(unverified), serve), log_dropped);
      continue;
    }
    const Error cause = system_failure("accept a peer", error.value());
    warn_once(cause.what());
    const bool is_shortage = error.value() == EMFILE || error.value() == ENFILE;
    if (is_shortage && !queue->empty()) {
      // Strangers may be the cause, and must not fail the job.
      queue->front()->try_to_drop();
      co_await pause(io, 2ms);
      continue;
    }
    if (is_shortage) on_shortage(cause);
    co_await pause(io, 100ms);
  }
}

}  // namespace

Unverified::Unverified(std::shared_ptr<Queue> queue, Seconds grace)
    : queue_(std::move(queue)),
      place_(queue_->insert(queue_->end(), this)),
      safe_until_(deadline_after(grace)) {
  ++unverified_in_process;
}

// A shutdown fails whatever waits on the socket, whose owner then closes it.
bool Unverified::try_to_drop() {
  if (socket_ == nullptr || Clock::now() < safe_until_) return false;
  asio::error_code already_closed;
  socket_->shutdown(Socket::shutdown_both, already_closed);
  leave_queue();
  return true;
}

void Unverified::leave_queue() {
  if (!queue_) return;
  std::exchange(queue_, nullptr)->erase(place_);
  --unverified_in_process;
}

void serve_connections(Listener& listener, Serve serve, OnShortage on_shortage) {
  auto& io = static_cast<asio::io_context&>(asio::query(listener.get_executor(), asio::execution::context));
  launch(io, accept_all(io, listener, std::move(serve), std::move(on_shortage)),
         [](const std::exception_ptr&) {});
}

void log_dropped(const std::exception_ptr& thrown) {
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
