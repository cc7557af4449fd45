// The file descriptors, or "handles", that two processes on one host exchange when they set up a
// shared-memory link (a connection through ring buffers in a memfd). Each gives the other a doorbell (an
// eventfd that wakes its event loop), and may add a pidfd (which shows when it dies).
#pragma once

#include "transport/connection/connection.hpp"

#include <asio/posix/stream_descriptor.hpp>
#include <map>

namespace troupe::shm {

/// Another process on this host. All links to that process share one of these, to save file descriptors.
class LocalPeer : public std::enable_shared_from_this<LocalPeer> {
 public:
  LocalPeer(asio::io_context& io, FileDescriptor doorbell) : doorbell_(std::move(doorbell)), process_(io) {}

  /// Does nothing if the peer's pidfd is already known.
  void set_pidfd(FileDescriptor pidfd);
  /// Wakes the peer's event loop.
  void wake() const;
  /// Makes the connection to the peer end when the peer's process dies, even if a child of that process keeps
  /// the socket open. Without a pidfd, only the socket's closing ends it.
  void end_on_death(Connection& connection);

 private:
  /// Starts waiting for the pidfd to become readable, and then calls `check_process`.
  void watch();
  void check_process();

  FileDescriptor doorbell_;
  asio::posix::stream_descriptor process_;
  /// Two gateways have two connections if each has dialled the other.
  std::vector<std::weak_ptr<Connection>> connections_;
  bool watching_ = false;
};

/// This process's own handles, and its LocalPeer for each rank to which it has links.
class LocalPeers {
 public:
  explicit LocalPeers(asio::io_context& io);
  LocalPeers(const LocalPeers&) = delete;
  LocalPeers& operator=(const LocalPeers&) = delete;
  ~LocalPeers() { doorbell_reader_.release(); }

  /// The pidfd is left out anyway where the kernel or a sandbox has none.
  [[nodiscard]] SharedDescriptors own_handles(bool with_pidfd) const;
  /// The existing LocalPeer for the process with that rank in the whole job, or else a new one. `handles` are
  /// that process's `own_handles`.
  std::shared_ptr<LocalPeer> peer(int job_rank, std::vector<FileDescriptor> handles);
  /// The existing LocalPeer, or null.
  std::shared_ptr<LocalPeer> find(int job_rank) { return peers_[job_rank].lock(); }

 private:
  void listen_for_doorbell();

  asio::io_context& io_;
  std::shared_ptr<const FileDescriptor> doorbell_;
  std::shared_ptr<const FileDescriptor> process_;
  /// Where reads of the eventfd go. The value is not used.
  std::uint64_t doorbell_count_ = 0;
  std::map<int, std::weak_ptr<LocalPeer>> peers_;
  /// It borrows the descriptor of `doorbell_`.
  asio::posix::stream_descriptor doorbell_reader_;
};

}  // namespace troupe::shm
