// A process's connections to its peers (connection.hpp): at most one over a Unix socket and one over TCP for
// each. The pool listens, connects and authenticates, and gives each new socket to its connection's
// supervisor.
//
// Gateways have no roster by which to know each other. The dialler shares a connection among its channels to
// one address, and the listener takes every socket as a new connection.
#pragma once

#include <list>

#include "transport/connection/supervisor.hpp"
#include "transport/socket_network.hpp"
#include "transport/sockets/acceptor.hpp"

namespace troupe {

/// Only the thread that is running the event loop may call it, and it must outlive the loop's last turn.
class ConnectionPool {
 public:
  using ChannelHandler = std::function<void(std::shared_ptr<ConnectionLink>, SocketKind)>;

  /// The arguments must outlive the pool.
  ConnectionPool(asio::io_context& io, Membership& membership, const Settings& settings)
      : io_(io), membership_(membership), settings_(settings) {}

  /// Starts to accept sockets, and passes each channel that a peer opens to `on_channel`. `on_shortage` is
  /// called every few seconds while the process keeps lacking a descriptor even to turn a peer away.
  void listen(ChannelHandler on_channel, ShortageHandler on_shortage);
  /// Returns the connection to the dial's peer, which is new if there was none or it has ended.
  std::shared_ptr<ConnectionSupervisor> connection_for(const Dial& dial, SocketKind kind);
  [[nodiscard]] std::vector<PathStatus> status() const;

 private:
  struct Key {
    auto operator<=>(const Key&) const = default;

    int peer;
    SocketKind kind;
    /// Tells a gateway's connections apart. Empty for a rank's.
    std::string address{};
  };

  [[nodiscard]] bool in_job() const { return !membership_.roster.ranks.empty(); }
  /// Returns null if there is none, or it has ended.
  [[nodiscard]] std::shared_ptr<ConnectionSupervisor> find(const Key& key) const;
  /// `dial` is null for a connection that the peer has started.
  std::shared_ptr<ConnectionSupervisor> add(const Key& key, const Dial* dial);
  Async<Stream> dial_stream(SocketKind kind, PeerAddress address, const Path& path, Seconds connect_timeout,
                            Seconds reply_timeout);
  Async<> on_socket(Socket socket, std::unique_ptr<UnverifiedConnection> unverified);
  void on_request(Stream stream, const StreamRequest& request);
  void on_accept_failure(const Error& cause);
  /// Returns false if there is no free descriptor.
  bool refill_reserve();

  asio::io_context& io_;
  Membership& membership_;
  const Settings& settings_;
  ChannelHandler on_channel_;
  ShortageHandler on_shortage_;
  /// How often in a row a socket could not be accepted.
  int accept_failures_ = 0;
  std::list<CloseOnFork> close_on_fork_;
  /// Closed when the process runs out of descriptors, so that a peer can still be accepted and told of that.
  FileDescriptor reserve_;
  std::shared_ptr<PacketPool> packets_ = std::make_shared<PacketPool>();
  std::map<Key, std::shared_ptr<ConnectionSupervisor>> connections_;
  std::uint64_t gateways_accepted_ = 0;
};

}  // namespace troupe
