// A fixture for tests that need several hosts. Each host is a network namespace, and a bridge joins them. The
// namespaces have no route to the real network, and disappear when the test ends.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tests/support/processes.hpp"

namespace troupe::test {

/// A network interface that a host has besides its first.
struct Card {
  /// In the form that `ip address add` takes.
  std::string address;
  /// The bridge that it is plugged into. The hosts' first interfaces are on `switch`.
  std::string bridge;
};

/// The configuration of one such host.
struct Host {
  /// The addresses of the host's first interface, `wire`, in the form that `ip address add` takes.
  std::vector<std::string> addresses;
  /// The name or address by which this host's ranks reach the job's root, the server that rank 0 runs for
  /// joining.
  std::string root;
  /// The host's name.
  std::string name = "node";
  /// The contents of the host's /etc/hosts.
  std::string hosts_file = "127.0.0.1 localhost\n";
  /// A shell command to run in the host's namespace before its ranks start.
  std::string setup = "true";
  /// These become the interfaces `wire1`, `wire2` and so on.
  std::vector<Card> cards{};
  int ranks = 2;
};

/// Runs a shell script, and returns true if it succeeded.
bool shell(const std::string& script);
bool write_file(const std::string& path, const std::string& text);

/// The bytes that an interface of the calling process's host has sent.
std::uint64_t bytes_sent_by(const std::string& interface);

/// Skips the test if this machine does not allow the namespaces to be made.
class HostsTest : public testing::Test {
 protected:
  void SetUp() override;

  /// Whether this machine has what it takes to make such a host and run its `setup`.
  static bool can_make(const Host& host);

  /// Hosts with the addresses 192.0.2.1, 192.0.2.2 and so on. The root is on the first.
  static std::vector<Host> hosts(int count);

  /// Starts a process for each rank of each host, and calls `body(rank)` in each, with the environment set
  /// for that rank to join the job. Their parent process calls `supervise`, which must wait for them.
  ///
  /// To disturb the network, `supervise` can use the interface `hostN`, which is host N's port on the bridge
  /// `switch`, and the file /run/hostN.hosts, which is host N's /etc/hosts. All hosts share the configuration
  /// folder /run/config. The port of host N's `wireK` is `hostN-K`. A rank reaches the ports with `ip -n
  /// site`.
  static void run(const std::vector<Host>& hosts, const std::function<void(int)>& body,
                  const std::function<void(std::vector<Process>&)>& supervise = expect_all_passed);

 private:
  ScopedVariable timeout_{"TROUPE_TIMEOUT", "20"};
  ScopedVariable secret_{"TROUPE_SECRET", ""};
  ScopedVariable config_{"XDG_CONFIG_HOME", "/run/config"};
  ScopedVariable transport_{"TROUPE_TRANSPORT", ""};
};

}  // namespace troupe::test
