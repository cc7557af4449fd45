#include "transport/sockets/presence.hpp"

#include <cerrno>

#include "transport/sockets/keys.hpp"
#include "transport/sockets/socket.hpp"

namespace troupe {

Presence::Presence()
    : name_("troupe-presence-" + random_token()),
      socket_(checked(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "open a socket")) {
  const Endpoint address = local_endpoint(name_);
  checked(::bind(socket_.get(), address.data(), static_cast<socklen_t>(address.size())), "name a socket");
  // Shut the socket for reading, so that the probes of other processes cannot pile up in it.
  checked(::shutdown(socket_.get(), SHUT_RD), "close a socket for reading");
}

bool Presence::is_bound(const std::string& other_name) const {
  const Endpoint address = local_endpoint(other_name);
  const auto length = static_cast<socklen_t>(address.size());
  return ::sendto(socket_.get(), "", 0, MSG_NOSIGNAL, address.data(), length) == 0 || errno != ECONNREFUSED;
}

}  // namespace troupe
