#include "platform/os/local_socket.hpp"

#include <sys/un.h>

#include <cerrno>

namespace troupe {

LocalConnection connect_locally(std::string_view address) {
  FileDescriptor socket(
      checked(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "open a socket"));
  sockaddr_un name{AF_UNIX, {}};
  const std::size_t length =
      offsetof(sockaddr_un, sun_path) + address.copy(name.sun_path, sizeof name.sun_path);
  const int status =
      ::connect(socket.get(), reinterpret_cast<sockaddr*>(&name), static_cast<socklen_t>(length));
  return {std::move(socket), status == 0 ? 0 : errno};
}

ucred peer_credentials(int socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  checked(getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length), "identify a peer");
  return peer;
}

}  // namespace troupe
