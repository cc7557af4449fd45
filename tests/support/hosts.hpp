// Several hosts, as network namespaces that a test makes. They have no way out, and vanish with it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/support/processes.hpp"

namespace troupe::test {

struct Host {
  /// Of the interface on the switch, as `ip address add` takes them.
  std::vector<std::string> addresses;
  /// How this host's ranks name the root.
  std::string root;
  std::string name = "node";
  std::string hosts_file = "127.0.0.1 localhost\n";
  /// Run in the host's namespace.
  std::string setup = "true";
};

bool shell(const std::string& script);
bool write_file(const std::string& path, const std::string& text);

class HostsTest : public testing::Test {
 protected:
  void SetUp() override;

  /// Hosts 192.0.2.1, 192.0.2.2 and so on, with the root on the first.
  static std::vector<Host> hosts(int count);

  /// Runs `body` with its rank in two processes on each host, and `supervise` in their parent, which must
  /// then wait for them. There, the interface `hostN` is host N's port on the bridge `switch`, and host N's
  /// /etc/hosts is /run/hostN.hosts. All hosts share one configuration folder, /run/config.
  static void run(const std::vector<Host>& hosts, const std::function<void(int)>& body,
                  const std::function<void(std::vector<Process>&)>& supervise = expect_all_passed);

 private:
  ScopedVariable timeout_{"TROUPE_TIMEOUT", "20"};
  ScopedVariable secret_{"TROUPE_SECRET", ""};
  ScopedVariable config_{"XDG_CONFIG_HOME", "/run/config"};
  ScopedVariable transport_{"TROUPE_TRANSPORT", ""};
};

}  // namespace troupe::test
