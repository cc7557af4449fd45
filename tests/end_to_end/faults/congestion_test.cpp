// Linux limits the descriptors that an ordinary user has in flight on Unix sockets, across all processes, to
// `ulimit -n`. Troupe must wait when that limit is reached, and not fail.
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <thread>

#include "tests/support/files.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

constexpr rlim_t max_in_flight = 200;

void set_limit(rlim_t descriptors) {
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  limit.rlim_cur = descriptors;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

bool become_ordinary() {
  constexpr uid_t unused = 65533;
  return geteuid() != 0 || setuid(unused) == 0;
}

/// Exhausts that limit for as long as it exists, by sending descriptors that nobody receives.
class DescriptorBacklog {
 public:
  DescriptorBacklog() {
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends_.data()), 0);
    // Send under a higher limit, so that the backlog alone is enough, whatever other processes have in
    // flight.
    set_limit(max_in_flight * 5);
    for (rlim_t sent = 0; sent <= max_in_flight; ++sent) send_descriptor();
    set_limit(max_in_flight);
    EXPECT_FALSE(send_descriptor());
    EXPECT_EQ(errno, ETOOMANYREFS);
  }
  DescriptorBacklog(const DescriptorBacklog&) = delete;
  ~DescriptorBacklog() {
    for (const int end : ends_) close(end);
  }

 private:
  bool send_descriptor() {
    char byte = 0;
    iovec piece{&byte, 1};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr message{};
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* const rights = CMSG_FIRSTHDR(&message);
    *rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    const int passed = STDERR_FILENO;
    std::memcpy(CMSG_DATA(rights), &passed, sizeof passed);
    return sendmsg(ends_[0], &message, 0) == 1;
  }

  std::array<int, 2> ends_{-1, -1};
};

void through_a_backlog(const std::function<void()>& work) {
  auto jam = std::make_unique<DescriptorBacklog>();
  const std::jthread clearer([&jam] {
    std::this_thread::sleep_for(300ms);
    jam.reset();
  });
  work();
}

// This is a single test, because all of the user's processes share the limit.
TEST(Congestion, DelaysJoinsWindowsAndProducersButFailsNone) {
  if (!Process([] { _exit(become_ordinary() ? 0 : 1); }).passed())
    GTEST_SKIP() << "root cannot become another user here";
  Process process([] {
    ASSERT_TRUE(become_ordinary());
    std::vector<Communicator> ranks;
    through_a_backlog([&] {
      ranks = Communicator::in_process(2, {.timeout = hang_limit, .transport = "shm"});
      on_each(ranks, expect_working);
    });
    through_a_backlog([&] {
      on_each(ranks, [](Communicator& world) { EXPECT_EQ(world.allocate<int>(9).get().size(), 9U); });
    });

    const std::string name = unique_root().substr(1);
    const Folder folder;
    const ScopedVariable state("XDG_STATE_HOME", folder.path("state"));
    const GatewayServer server =
        GatewayServer::from_text(R"({"name": ")" + name + R"(", "queues": [{"name": "q"}]})");
    const Gateway gateway = Gateway::connect(name);
    through_a_backlog([&] { gateway.producer("q").send(name).get(); });
    through_a_backlog(
        [&] { EXPECT_EQ(gateway.consumer("q").receive({.timeout = hang_limit}).get().size(), name.size()); });

    const ScopedVariable impatient("TROUPE_PEER_TIMEOUT", "0.5");
    const DescriptorBacklog lasting;
    EXPECT_TRUE(
        fails([&] { std::ignore = gateway.producer("q"); }, ErrorCode::peer_silent, "out of descriptors"));
  });
  EXPECT_TRUE(process.passed());
}

}  // namespace
}  // namespace troupe::test
