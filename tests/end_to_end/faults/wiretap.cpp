#include "tests/end_to_end/faults/wiretap.hpp"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include <array>

#include "tests/support/hosts.hpp"

namespace troupe::test {
namespace {

FileDescriptor tap_port(const std::string& port) {
  EXPECT_TRUE(shell("ip link set " + port + " nomaster"));
  FileDescriptor tap(checked(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), "open a packet socket"));
  const int on = 1;
  // With this header, a frame keeps its mark that the TCP checksum is left to the network card. The receiver
  // then trusts a changed frame, just as if the attacker had corrected the checksum.
  checked(setsockopt(tap.get(), SOL_PACKET, PACKET_VNET_HDR, &on, sizeof on), "keep offloads");
  checked(setsockopt(tap.get(), SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof on), "ignore sent frames");
  const int buffer_bytes = 4 << 20;
  checked(setsockopt(tap.get(), SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof buffer_bytes), "make room");
  sockaddr_ll address{};
  address.sll_family = AF_PACKET;
  address.sll_protocol = htons(ETH_P_ALL);
  address.sll_ifindex = static_cast<int>(if_nametoindex(port.c_str()));
  checked(bind(tap.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), "tap " + port);
  return tap;
}

}  // namespace

bool Wiretap::is_possible() {
  return Process([] {
           const bool isolated = unshare(CLONE_NEWNET | (geteuid() == 0 ? 0 : CLONE_NEWUSER)) == 0;
           _exit(isolated && socket(AF_PACKET, SOCK_RAW, 0) >= 0 ? 0 : 1);
         })
      .passed();
}

Wiretap::Wiretap(WiretapState& state) : state_(state), first_(tap_port("host0")), second_(tap_port("host1")) {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::array<pollfd, 2> taps{{{first_.get(), POLLIN, 0}, {second_.get(), POLLIN, 0}}};
      poll(taps.data(), taps.size(), 20);
      forward(first_, second_);
      forward(second_, first_);
    }
  });
  state_.is_ready = true;
}

void Wiretap::forward(const FileDescriptor& from, const FileDescriptor& to) {
  const ssize_t size = recv(from.get(), frame_.data(), frame_.size(), MSG_DONTWAIT);
  if (size <= 0) return;
  const std::size_t found = std::string_view(frame_.data(), size).find("pay 100");
  if (found != std::string::npos) ++state_.readable_packets;
  if (size > 1000 && state_.forgeries_left > 0) {
    frame_[found != std::string::npos ? found + 4 : size / 2] ^= '1' ^ '9';
    --state_.forgeries_left;
  }
  send(to.get(), frame_.data(), size, 0);
}

}  // namespace troupe::test
