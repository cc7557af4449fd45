#include "transport/sockets/fd_passing.hpp"

#include <cstring>
#include <thread>

namespace troupe {
namespace {

struct Message {
  Message(const void* data, std::size_t bytes) : piece{const_cast<void*>(data), bytes} {
    header.msg_iov = &piece;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  Message(const Message&) = delete;

  iovec piece;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(ReceivedData::max_descriptors * sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

std::size_t send_with_descriptors(int socket, asio::const_buffer bytes, std::span<const int> descriptors,
                                  asio::error_code& error) {
  Message message(bytes.data(), bytes.size());
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  *rights = {CMSG_LEN(descriptors.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  message.header.msg_controllen = descriptors.empty() ? 0 : CMSG_SPACE(descriptors.size_bytes());
  const long sent = sendmsg(socket, &message.header, MSG_NOSIGNAL | MSG_DONTWAIT);
  error.assign(sent < 0 ? errno : 0, asio::error::get_system_category());
  // Too many descriptors are in flight. Sleep so that their receivers can run, but only briefly, because this
  // thread may be one of those receivers.
  if (error.value() == ETOOMANYREFS) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    error = asio::error::would_block;
  }
  return std::max(sent, 0L);
}

std::optional<ReceivedData> receive_with_descriptors(int socket, asio::mutable_buffer room) {
  Message message(room.data(), room.size());
  const long got = recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (got < 0 && errno == EAGAIN) return std::nullopt;
  if (got <= 0) throw std::system_error(asio::error::eof);

  ReceivedData received{static_cast<std::size_t>(got), {}, (message.header.msg_flags & MSG_CTRUNC) != 0};
  const cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::vector<int> numbers((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(numbers.data(), CMSG_DATA(rights), numbers.size() * sizeof(int));
    for (const int number : numbers) received.descriptors.emplace_back(number);
  }
  return received;
}

}  // namespace troupe
