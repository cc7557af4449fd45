// Stands between the first two hosts of a HostsTest in place of their bridge, as an attacker on the path
// would.
#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "platform/os/system.hpp"

namespace troupe::test {

/// Shared by the wiretap and the ranks, which are different processes.
struct WiretapState {
  std::atomic<bool> is_ready;
  /// The packets in which "pay 100" could be read.
  std::atomic<int> readable_packets;
  /// The wiretap changes a byte in this many further packets of over 1,000 bytes. It turns "pay 100" into
  /// "pay 900" if it can read that, and changes the middle of the packet otherwise.
  std::atomic<int> forgeries_left;
};

/// Passes every Ethernet frame on from a thread of its own, until it is destroyed. Make it in the `supervise`
/// function of `HostsTest::run`.
class Wiretap {
 public:
  /// Whether this machine lets a test capture packets in a namespace of its own.
  static bool is_possible();
  explicit Wiretap(WiretapState& state);

 private:
  void forward(const FileDescriptor& from, const FileDescriptor& to);

  WiretapState& state_;
  FileDescriptor first_;
  FileDescriptor second_;
  std::string frame_ = std::string(1 << 17, 0);
  std::jthread thread_;
};

}  // namespace troupe::test
