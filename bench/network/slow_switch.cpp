// A network switch with a delay and a rate, which joins network namespaces. It runs in user space because
// many kernels lack netem. hosts.sh starts it, and gives the namespaces their addresses.
//
// usage: slow_switch DEVICE ROUND_TRIP_MS MBIT_PER_S NAMESPACE...
//
// It makes the tun device DEVICE in each namespace, and prints "up". An IPv4 packet whose destination ends in
// .N goes to the Nth namespace, and other packets are dropped. Each namespace can send and receive at the
// rate at the same time. The switch ends with its parent process, or when one of the devices is deleted.
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <stdexcept>
#include <string>
#include <system_error>
#include <vector>

namespace {

// A real switch has finite buffers, so a packet that would queue for longer than this is dropped.
constexpr double max_queueing_seconds = 0.1;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

struct Packet {
  /// The time at which the packet leaves the queue that it is in.
  double due;
  std::size_t destination;
  std::string bytes;
};

/// One direction of a host's link.
struct Queue {
  [[nodiscard]] double next_due() const { return packets.empty() ? HUGE_VAL : packets.front().due; }
  Packet pop() {
    Packet packet = std::move(packets.front());
    packets.pop_front();
    return packet;
  }

  std::deque<Packet> packets;
  /// The time at which the link will have carried all its packets.
  double busy_until = 0;
};

struct Port {
  int tun;
  Queue from_host{};
  Queue to_host{};
};

int checked(int result, const std::string& action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), "cannot " + action);
  return result;
}

// The device exists for as long as the returned descriptor is open.
int make_tun(const std::string& network, const std::string& device) {
  const std::string path = "/run/netns/" + network;
  const int space = checked(open(path.c_str(), O_RDONLY), "open " + path);
  checked(setns(space, CLONE_NEWNET), "enter " + path);
  close(space);
  const int tun = checked(open("/dev/net/tun", O_RDWR | O_NONBLOCK), "open /dev/net/tun");
  ifreq request{};
  request.ifr_flags = IFF_TUN | IFF_NO_PI;
  device.copy(request.ifr_name, IFNAMSIZ - 1);
  checked(ioctl(tun, TUNSETIFF, &request), "make the device " + device);
  return tun;
}

class Switch {
 public:
  Switch(double delay_seconds, double bytes_per_second) : delay_(delay_seconds), rate_(bytes_per_second) {}

  void add_port(int tun) {
    ports_.push_back({tun});
    watched_.push_back({tun, POLLIN, 0});
  }

  void run() {
    while (true) {
      const double next_forward = forward();
      const double next = std::min(next_forward, deliver());
      const timespec limit{0, static_cast<long>(std::clamp(next - now(), 0.0, 0.5) * 1e9)};
      if (ppoll(watched_.data(), watched_.size(), &limit, nullptr) <= 0) continue;
      for (std::size_t index = 0; index < ports_.size(); ++index) {
        if ((watched_[index].revents & POLLERR) != 0) return;
        if ((watched_[index].revents & POLLIN) != 0) receive(ports_[index]);
      }
    }
  }

 private:
  // Reads a limited burst, so that a busy host does not delay the packets that are due.
  void receive(Port& port) {
    constexpr int burst = 32;
    constexpr ssize_t ipv4_header_bytes = 20;  // the header ends with the destination address
    Queue& queue = port.from_host;
    for (int count = 0; count < burst; ++count) {
      const ssize_t size = read(port.tun, buffer_.data(), buffer_.size());
      if (size <= 0) return;
      if (size < ipv4_header_bytes || buffer_[0] >> 4 != 4) continue;
      const std::size_t host = static_cast<unsigned char>(buffer_[ipv4_header_bytes - 1]);
      const double time = now();
      if (host < 1 || host > ports_.size() || queue.busy_until > time + max_queueing_seconds) continue;
      queue.busy_until = std::max(queue.busy_until, time) + static_cast<double>(size) / rate_;
      queue.packets.push_back({queue.busy_until + delay_, host - 1, std::string(buffer_.data(), size)});
    }
  }

  // Moves the packets that have crossed their sender's link to their receiver's, earliest first, and returns
  // the time at which the next is due. A packet waits there only if other senders keep that link busy.
  double forward() {
    while (true) {
      Queue& earliest = std::ranges::min_element(ports_, {}, [](const Port& port) {
                          return port.from_host.next_due();
                        })->from_host;
      if (earliest.next_due() > now()) return earliest.next_due();
      Packet packet = earliest.pop();
      Queue& queue = ports_[packet.destination].to_host;
      if (queue.busy_until > packet.due + max_queueing_seconds) continue;
      packet.due = std::max(packet.due, queue.busy_until + static_cast<double>(packet.bytes.size()) / rate_);
      queue.busy_until = packet.due;
      queue.packets.push_back(std::move(packet));
    }
  }

  // Writes the packets that are due, and returns the time at which the next is.
  double deliver() {
    double next = HUGE_VAL;
    for (Port& port : ports_) {
      while (port.to_host.next_due() <= now()) {
        const Packet packet = port.to_host.pop();
        // The write fails while the device is down, and the packet is then lost, as on a real link.
        [[maybe_unused]] const ssize_t written = write(port.tun, packet.bytes.data(), packet.bytes.size());
      }
      next = std::min(next, port.to_host.next_due());
    }
    return next;
  }

  double delay_;
  double rate_;
  std::vector<Port> ports_;
  std::vector<pollfd> watched_;
  std::array<char, 1 << 16> buffer_{};
};

double parse_number(const std::string& text, const std::string& meaning) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !std::isfinite(value) || value < 0)
    throw std::invalid_argument('"' + text + "\" is not a " + meaning);
  return value;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 4)
    throw std::invalid_argument("usage: slow_switch DEVICE ROUND_TRIP_MS MBIT_PER_S NAMESPACE...");
  const double megabits = parse_number(arguments[2], "rate in Mbit/s");
  if (megabits == 0) throw std::invalid_argument("the rate must be above 0");
  Switch network(parse_number(arguments[1], "round trip in milliseconds") / 2e3, megabits * 1e6 / 8);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The kernel's default slack of 50 microseconds would distort short delays.
  prctl(PR_SET_TIMERSLACK, 1000);
  for (std::size_t index = 3; index < arguments.size(); ++index)
    network.add_port(make_tun(arguments[index], arguments[0]));
  std::cout << "up\n" << std::flush;
  network.run();
} catch (const std::exception& error) {
  std::cerr << "slow_switch: " << error.what() << '\n';
  return 1;
}
