// Accepts connections, and keeps those that have not proved themselves from using up the process's
// descriptors.
#pragma once

#include <list>

#include "messages/clock.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

/// Marks a connection whose other end may be a stranger. While too many are marked, the oldest is shut down
/// for each new one. Destroy the mark once the other end has proved itself.
class Unverified {
 public:
  /// One listener's, oldest first.
  using Queue = std::list<Unverified*>;

  Unverified(std::shared_ptr<Queue> queue, Seconds grace);
  Unverified(const Unverified&) = delete;
  Unverified& operator=(const Unverified&) = delete;
  ~Unverified() { leave_queue(); }

  /// Says where the socket is kept. Call it before the first wait.
  void watch(Socket& socket) { socket_ = &socket; }
  /// Does nothing, and gives false, until its grace is over.
  bool try_to_drop();

 private:
  void leave_queue();

  std::shared_ptr<Queue> queue_;
  Queue::iterator place_;
  Clock::time_point safe_until_;
  Socket* socket_ = nullptr;
};

using Serve = std::function<Async<>(Socket, std::unique_ptr<Unverified>)>;
using OnShortage = std::function<void(const Error&)>;

/// Runs `serve` on each connection until the listener is closed. What it throws ends that connection alone.
/// `on_shortage` hears when a connection is left waiting for lack of a descriptor.
void serve_connections(Listener& listener, Serve serve, OnShortage on_shortage);

/// Logs why a peer's connection was dropped: as a warning if it was refused or is of another release, or if
/// this process lacks a resource.
void log_dropped(const std::exception_ptr& thrown);

}  // namespace troupe
