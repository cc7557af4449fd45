// What ranks on one host hand each other: a doorbell to wake the process, and a pidfd to see it die.
#pragma once

#include "transport/sockets/socket_link.hpp"

#include <asio/posix/stream_descriptor.hpp>
#include <map>

namespace troupe::shm {

struct Handles {
  FileDescriptor doorbell;
  FileDescriptor process;  // missing where the kernel or a sandbox has no pidfds
  FileDescriptor rings;    // from the dialler only
};

Async<Handles> receive_handles(Socket& socket);

/// Shared by all the links to one rank, to spare descriptors.
class LocalPeer : public std::enable_shared_from_this<LocalPeer> {
 public:
  LocalPeer(asio::io_context& io, Handles& handles);

  void ring() const;
  /// Ends the link when the process dies.
  void guard(const std::shared_ptr<SocketLink>& link);

 private:
  void watch();
  void check_process();

  FileDescriptor doorbell_;
  asio::posix::stream_descriptor process_;
  std::vector<std::weak_ptr<SocketLink>> links_;
  bool watching_ = false;
};

class LocalPeers {
 public:
  explicit LocalPeers(asio::io_context& io);

  /// Sends this rank's own handles, with the descriptor `rings` if there is one.
  Async<> send_handles(Socket& socket, int rings = -1);
  std::shared_ptr<LocalPeer> peer(int job_rank, Handles& handles);

 private:
  void listen_for_doorbell();

  asio::io_context& io_;
  asio::posix::stream_descriptor doorbell_;
  std::uint64_t rings_heard_ = 0;
  FileDescriptor process_;
  std::map<int, std::weak_ptr<LocalPeer>> peers_;
};

}  // namespace troupe::shm
