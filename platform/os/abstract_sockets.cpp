#include "platform/os/abstract_sockets.hpp"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>

#include "platform/os/system.hpp"

namespace troupe {
namespace {

template <class T>
T read_front(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

// Netlink pads each message and each attribute to four bytes.
void skip_padded(std::string_view& bytes, std::size_t length) {
  bytes.remove_prefix(std::min((length + 3) / 4 * 4, bytes.size()));
}

std::optional<uid_t> owner_if_bound_to(std::string_view address, std::string_view attributes) {
  std::optional<uid_t> owner;
  bool matches = false;
  while (attributes.size() >= sizeof(nlattr)) {
    const auto attribute = read_front<nlattr>(attributes);
    if (attribute.nla_len < sizeof attribute) break;
    const std::string_view value = attributes.substr(sizeof attribute, attribute.nla_len - sizeof attribute);
    if (attribute.nla_type == UNIX_DIAG_NAME) matches = value == address;
    if (attribute.nla_type == UNIX_DIAG_UID) owner = read_front<uid_t>(value);
    skip_padded(attributes, attribute.nla_len);
  }
  return matches ? owner : std::nullopt;
}

}  // namespace

std::set<std::string> abstract_listeners(std::string_view prefix) {
  constexpr unsigned listening = 1U << 16;
  const std::string marker = " @" + std::string(prefix);
  std::set<std::string> names;
  // Read the list twice, because the kernel can skip an entry if a socket closes between two reads of the
  // file.
  for (int pass = 0; pass < 2; ++pass) {
    std::ifstream list("/proc/net/unix");
    if (!list) throw system_failure("read /proc/net/unix", errno);
    for (std::string line; std::getline(list, line);) {
      const std::size_t at = line.find(marker);
      if (at == std::string::npos) continue;
      std::istringstream fields(line);
      std::string skipped;
      unsigned flags = 0;
      fields >> skipped >> skipped >> skipped >> std::hex >> flags;
      if ((flags & listening) != 0) names.insert(line.substr(at + 2));
    }
  }
  return names;
}

std::optional<uid_t> owner_of_listener(std::string_view name) {
  struct {
    nlmsghdr header;
    unix_diag_req body;
  } request{};
  request.header.nlmsg_len = sizeof request;
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
  request.body.sdiag_family = AF_UNIX;
  request.body.udiag_states = 1U << TCP_LISTEN;
  request.body.udiag_show = UDIAG_SHOW_NAME | UDIAG_SHOW_UID;
  const FileDescriptor kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (::send(kernel.get(), &request, sizeof request, 0) < 0) return std::nullopt;

  constexpr std::size_t headers = sizeof(nlmsghdr) + sizeof(unix_diag_msg);
  const std::string address = '\0' + std::string(name);
  std::string page(32U << 10, '\0');
  for (long got = 0; (got = ::recv(kernel.get(), page.data(), page.size(), MSG_DONTWAIT)) > 0;) {
    for (std::string_view rest(page.data(), got); rest.size() >= headers;) {
      const auto header = read_front<nlmsghdr>(rest);
      if (header.nlmsg_type != SOCK_DIAG_BY_FAMILY || header.nlmsg_len < headers) return std::nullopt;
      // Stream and datagram sockets have separate name spaces, so the type must match too.
      const bool is_stream = read_front<unix_diag_msg>(rest.substr(sizeof header)).udiag_type == SOCK_STREAM;
      const auto owner = owner_if_bound_to(address, rest.substr(headers, header.nlmsg_len - headers));
      if (owner && is_stream) return owner;
      skip_padded(rest, header.nlmsg_len);
    }
  }
  return std::nullopt;
}

}  // namespace troupe
