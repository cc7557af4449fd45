// A gateway's end of one client's socket, on the loop.
#pragma once

#include <functional>
#include <memory>
#include <set>

#include "transport/clients/control_socket.hpp"
#include "transport/io_context.hpp"

namespace troupe::gateway {

struct Credentials {
  int pid = 0;
  std::uint32_t user = 0;
  /// It is the gateway's own user, or root.
  bool owner = false;
  std::set<std::uint32_t> groups{};
};

/// Closed when it is destroyed.
class Connection {
 public:
  virtual ~Connection() = default;

  virtual void send(const ControlMessage& message, std::shared_ptr<const FileDescriptor> file) = 0;
  virtual void ring_doorbell() = 0;
  /// Says a last word, which is still delivered if the connection is dropped.
  virtual void send_last(const ControlMessage& message) = 0;
  /// The client has closed its end, or talks nonsense, or reads nothing.
  [[nodiscard]] virtual bool ended() const = 0;

  Credentials caller;
  Request request;
  /// What came with the request.
  FileDescriptor memory;
};

using OnRequest = std::function<void(const std::shared_ptr<Connection>&)>;

/// A gateway's listening sockets.
class Listeners {
 public:
  /// Throws if this user already runs a gateway of that name, or if the path, which may be empty, is taken.
  static std::unique_ptr<Listeners> open(asio::io_context& io, const std::string& name,
                                         const std::string& path,
                                         std::function<bool(const Credentials&)> allows,
                                         OnRequest on_request);
  virtual ~Listeners() = default;
};

}  // namespace troupe::gateway
