#include "tests/support/connections.hpp"

#include <sys/resource.h>

#include <filesystem>

#include "tests/support/ranks.hpp"

namespace troupe::test {

std::vector<SocketAddress> own_listeners() {
  std::vector<SocketAddress> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    int listens = 0;
    socklen_t length = sizeof listens;
    if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) != 0 || listens == 0) continue;
    SocketAddress& address = found.emplace_back();
    getsockname(descriptor, address.data(), &address.length);
  }
  return found;
}

void limit_descriptors(unsigned count) {
  const rlimit limit{count, count};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

bool IdleConnections::make_room() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = 4000;
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

IdleConnections::IdleConnections(SocketAddress address) {
  constexpr std::size_t count = 1100;
  // Retry, because the server may not be listening yet.
  const auto connect_all = [&] {
    while (sockets_.size() < count) {
      if (connect(sockets_.emplace_back(address.storage.ss_family).number, address.data(), address.length) ==
          0)
        continue;
      sockets_.pop_back();
      return false;
    }
    return true;
  };
  EXPECT_TRUE(eventually(connect_all)) << sockets_.size();
}

}  // namespace troupe::test
