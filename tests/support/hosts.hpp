// A fixture for tests that need several hosts. Each host is a network namespace, and a bridge joins them. The
// namespaces have no route to the real network, and disappear when the test ends.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/support/processes.hpp"

namespace troupe::test {

/// The configuration of one such host.
struct Host {
  /// The addresses of the host's interface on the bridge, in the form that `ip address add` takes.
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
};

/// Runs a shell script, and returns true if it succeeded.
bool shell(const std::string& script);
bool write_file(const std::string& path, const std::string& text);

/// Skips the test if this machine does not allow the namespaces to be made.
class HostsTest : public testing::Test {
 protected:
  void SetUp() override;

  /// Hosts with the addresses 192.0.2.1, 192.0.2.2 and so on. The root is on the first.
  static std::vector<Host> hosts(int count);

  /// Starts two processes on each host, and calls `body(rank)` in each, with the environment set for that
  /// rank to join the job. Their parent process calls `supervise`, which must wait for them.
  ///
  /// To disturb the network, `supervise` can use the interface `hostN`, which is host N's port on the bridge
  /// `switch`, and the file /run/hostN.hosts, which is host N's /etc/hosts. All hosts share the configuration
  /// folder /run/config.
  static void run(const std::vector<Host>& hosts, const std::function<void(int)>& body,
                  const std::function<void(std::vector<Process>&)>& supervise = expect_all_passed);

 private:
  ScopedVariable timeout_{"TROUPE_TIMEOUT", "20"};
  ScopedVariable secret_{"TROUPE_SECRET", ""};
  ScopedVariable config_{"XDG_CONFIG_HOME", "/run/config"};
  ScopedVariable transport_{"TROUPE_TRANSPORT", ""};
};

}  // namespace troupe::test
