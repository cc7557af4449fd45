// Accepts connections, and keeps those that have not proved themselves from using up the process's
// descriptors.
#pragma once

#include <list>

#include "messages/clock.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

/// Marks a connection whose other end may be a stranger. While too many are marked, the oldest that has had
/// its time to prove itself is shut down for each new one. Destroy the mark once the other end has done so.
class UnverifiedConnection {
 public:
  /// One listener's, oldest first.
  using Queue = std::list<UnverifiedConnection*>;

  explicit UnverifiedConnection(std::shared_ptr<Queue> queue);
  UnverifiedConnection(const UnverifiedConnection&) = delete;
  UnverifiedConnection& operator=(const UnverifiedConnection&) = delete;
  ~UnverifiedConnection() { leave_queue(); }

  /// Says where the socket is kept, and starts its time. Call it before the first wait.
  void watch(Socket& socket);
  /// Shuts down the oldest connection whose time is up. False if there is none.
  static bool drop_oldest(Queue& queue);

 private:
  void leave_queue();

  std::shared_ptr<Queue> queue_;
  Queue::iterator place_;
  /// Shared with the handler that extends it.
  std::shared_ptr<Clock::time_point> deadline_ =
      std::make_shared<Clock::time_point>(Clock::time_point::max());
  Socket* socket_ = nullptr;
};

using ConnectionHandler = std::function<Async<>(Socket, std::unique_ptr<UnverifiedConnection>)>;
using ShortageHandler = std::function<void(const Error&)>;

/// Runs `serve` on each connection until the listener is closed. What it throws ends that connection alone.
/// `on_shortage` hears when a connection is left waiting for lack of a descriptor.
void serve_connections(Listener& listener, ConnectionHandler serve, ShortageHandler on_shortage);

/// Logs why a peer's connection was dropped: as a warning if it was refused or is of another release, or if
/// this process lacks a resource.
void log_dropped_connection(const std::exception_ptr& thrown);

}  // namespace troupe
