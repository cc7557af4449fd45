// Accepts connections on a listening socket. Anyone can connect, so the number of connections that have not
// yet authenticated is limited, to keep strangers from using up the process's file descriptors.
#pragma once

#include <list>

#include "messages/clock.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

/// Marks an accepted connection as not yet authenticated. The connection's handler destroys this object once
/// the peer has authenticated. Each marked connection has a deadline, which is enforced only while too many
/// are marked: over 32 at this listener, and in the whole process over 1,024 or an eighth of its limit on
/// open files. The listener then stops accepting until one is overdue, and shuts that one down to make room.
class UnverifiedConnection {
 public:
  /// The unverified connections of one listener, oldest first.
  using Queue = std::list<UnverifiedConnection*>;

  explicit UnverifiedConnection(std::shared_ptr<Queue> queue);
  UnverifiedConnection(const UnverifiedConnection&) = delete;
  UnverifiedConnection& operator=(const UnverifiedConnection&) = delete;
  ~UnverifiedConnection() { leave_queue(); }

  /// Starts the connection's deadline: 20 ms for its first bytes, and then 200 ms plus three round trips to
  /// authenticate. Call it before first waiting on `socket`, and do not move the socket while this object
  /// exists.
  void watch(Socket& socket);
  /// Shuts down the oldest connection whose deadline has passed. Returns false if there is none.
  static bool drop_oldest(Queue& queue);

 private:
  void leave_queue();

  std::shared_ptr<Queue> queue_;
  Queue::iterator place_;
  /// Shared with the I/O handler that extends the deadline when the peer's first bytes arrive.
  std::shared_ptr<Clock::time_point> deadline_ =
      std::make_shared<Clock::time_point>(Clock::time_point::max());
  Socket* socket_ = nullptr;
};

using ConnectionHandler = std::function<Async<>(Socket, std::unique_ptr<UnverifiedConnection>)>;
using ShortageHandler = std::function<void(const Error&)>;

/// Starts accepting in the background, and runs `serve` on each connection until the listener is closed.
/// `listener` must stay at its address meanwhile. An exception from `serve` ends only that connection.
/// `on_shortage` is called when a connection cannot be accepted because the process has no free file
/// descriptor.
void serve_connections(Listener& listener, ConnectionHandler serve, ShortageHandler on_shortage);

/// Logs why a connection was dropped, unless `thrown` is null. It is a warning if the peer was denied access
/// or runs another version of the protocol, or if this process lacks a resource. Other causes are logged as
/// `info`.
void log_dropped_connection(const std::exception_ptr& thrown);

}  // namespace troupe
