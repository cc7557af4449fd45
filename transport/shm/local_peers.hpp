// The file descriptors that two processes on one host exchange when they set up a shared-memory link (a
// connection through ring buffers in a memfd). Each gives the other a doorbell (an eventfd that wakes its
// event loop) and a pidfd (which shows when it dies).
#pragma once

#include "transport/sockets/socket_link.hpp"

#include <asio/posix/stream_descriptor.hpp>
#include <map>

namespace troupe::shm {

/// The descriptors that a peer has sent.
struct Handles {
  FileDescriptor doorbell;
  FileDescriptor process;  // missing where the kernel or a sandbox has no pidfds
  FileDescriptor rings;    // the link's memory, sent only by the end that connected
};

/// Waits for the descriptors that the peer sends with `send_handles` on this Unix socket.
Async<Handles> receive_handles(Socket& socket);

/// Another process on this host. All links to that process share one of these, to save file descriptors.
class LocalPeer : public std::enable_shared_from_this<LocalPeer> {
 public:
  /// Takes the doorbell and the pidfd out of `handles`.
  LocalPeer(asio::io_context& io, Handles& handles);

  /// Wakes the peer's event loop.
  void wake() const;
  /// `link` is the Unix socket part of a shared-memory link. This makes it end when the peer's process dies,
  /// even if a child of that process keeps the socket open. Without a pidfd, only the socket's closing ends
  /// it.
  void end_on_death(const std::shared_ptr<SocketLink>& link);

 private:
  /// Starts waiting for the pidfd to become readable, and then calls `check_process`.
  void watch();
  void check_process();

  FileDescriptor doorbell_;
  asio::posix::stream_descriptor process_;
  std::vector<std::weak_ptr<SocketLink>> links_;
  bool watching_ = false;
};

/// This process's own doorbell and pidfd, and its LocalPeer for each rank to which it has links.
class LocalPeers {
 public:
  explicit LocalPeers(asio::io_context& io);

  /// Sends this process's doorbell and pidfd, and also `rings`, the memfd of the link's memory, unless it is
  /// -1.
  Async<> send_handles(Socket& socket, int rings = -1);
  /// The existing LocalPeer for the process with that rank in the whole job, or else a new one made from
  /// `handles`.
  std::shared_ptr<LocalPeer> peer(int job_rank, Handles& handles);

 private:
  void listen_for_doorbell();

  asio::io_context& io_;
  asio::posix::stream_descriptor doorbell_;
  /// Where reads of the eventfd go. The value is not used.
  std::uint64_t doorbell_count_ = 0;
  FileDescriptor process_;
  std::map<int, std::weak_ptr<LocalPeer>> peers_;
};

}  // namespace troupe::shm
