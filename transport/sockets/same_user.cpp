// Finds out which user owns the other end of a connection. The functions are declared in handshake.hpp.
#include <fmt/core.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include <cstring>

#include "platform/os/local_socket.hpp"
#include "platform/os/system.hpp"
#include "transport/sockets/handshake.hpp"

namespace troupe {
namespace {

void copy_address(const asio::ip::address& address, void* to) {
  if (address.is_v4()) {
    std::memcpy(to, address.to_v4().to_bytes().data(), sizeof(in_addr));
  } else {
    std::memcpy(to, address.to_v6().to_bytes().data(), sizeof(in6_addr));
  }
}

// TCP carries no credentials, but if the other end is on this host, the kernel knows who owns that socket.
std::optional<uid_t> tcp_owner(const asio::ip::tcp::endpoint& theirs, const asio::ip::tcp::endpoint& ours) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{};
  question.header.nlmsg_len = sizeof question;
  question.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  question.header.nlmsg_flags = NLM_F_REQUEST;
  question.body.sdiag_family = static_cast<std::uint8_t>(theirs.protocol().family());
  question.body.sdiag_protocol = IPPROTO_TCP;
  question.body.id.idiag_sport = htons(theirs.port());
  question.body.id.idiag_dport = htons(ours.port());
  question.body.id.idiag_cookie[0] = question.body.id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  copy_address(theirs.address(), question.body.id.idiag_src);
  copy_address(ours.address(), question.body.id.idiag_dst);

  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  const FileDescriptor kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const bool answered = ::send(kernel.get(), &question, sizeof question, 0) > 0 &&
                        ::recv(kernel.get(), &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
                        answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  // For a connection from another host the kernel finds nothing, or a listener that has the same port.
  if (!answered || answer.body.idiag_state == TCP_LISTEN) return std::nullopt;
  // A closed socket no longer has an owner, and must not be mistaken for one of this user's.
  if (answer.body.idiag_inode == 0) throw std::system_error(asio::error::eof);
  return answer.body.idiag_uid;
}

std::optional<uid_t> owner_of_other_end(Socket& socket) {
  const auto theirs = ip_of(socket.remote_endpoint());
  const auto ours = ip_of(socket.local_endpoint());
  if (theirs && ours) return tcp_owner(*theirs, *ours);
  return peer_credentials(socket.native_handle()).uid;
}

}  // namespace

bool is_another_user(Socket& socket) { return owner_of_other_end(socket).value_or(geteuid()) != geteuid(); }

void require_same_user(Socket& socket) {
  const auto owner = owner_of_other_end(socket);
  if (!owner || *owner == geteuid()) return;
  const char* const remedy =
      ip_of(socket.local_endpoint())
          ? ". If that process is a proxy, give both ends the same secret, as with TROUPE_SECRET"
          : "";
  throw Error(
      ErrorCode::access_denied,
      fmt::format("the process at {} runs as user {}, and this one as user {}. Ranks on one host must be "
                  "the same user{}",
                  describe(socket.remote_endpoint()), *owner, geteuid(), remedy));
}

}  // namespace troupe
