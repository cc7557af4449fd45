// Joining a job in spite of unrelated connections, missing ranks, bad settings and too few descriptors.
#include <netdb.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <deque>
#include <thread>

#include "tests/support/connections.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

// A loopback port that is bound but not listening. The root can listen on it, and the system gives it to no
// other process.
class ReservedPort {
 public:
  explicit ReservedPort(int family) : socket_(family) {
    addrinfo hints{};
    hints.ai_family = family;
    addrinfo* loopback = nullptr;
    if (getaddrinfo(nullptr, "0", &hints, &loopback) != 0) return;
    const int on = 1;
    setsockopt(socket_.number, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(socket_.number, loopback->ai_addr, loopback->ai_addrlen) == 0) {
      getsockname(socket_.number, address.data(), &address.length);
      std::array<char, NI_MAXSERV> port{};
      getnameinfo(address.data(), address.length, nullptr, 0, port.data(), port.size(), NI_NUMERICSERV);
      root = std::string(family == AF_INET ? "127.0.0.1:" : "[::1]:") + port.data();
    }
    freeaddrinfo(loopback);
  }

  SocketAddress address;
  /// The port as a value for TROUPE_ROOT. Empty if the host does not support the address family.
  std::string root;

 private:
  RawSocket socket_;
};

// Connections that send nothing, half a handshake opening, junk, or an opening and no more. Half of them stay
// open.
class Strangers {
 public:
  void visit(SocketAddress address) {
    const std::string opening = std::string("TROUPE\1", 7) + std::string(33, '\0');
    for (const bool stays : {true, false}) {
      for (const std::string& words : {std::string(), std::string("TROU"), std::string(3000, '\xff'), opening,
                                       opening + std::string(100, 'x')}) {
        const auto connected = [&] {
          const RawSocket& socket = sockets_.emplace_back(address.storage.ss_family);
          if (connect(socket.number, address.data(), address.length) == 0) return true;
          sockets_.pop_back();
          return false;
        };
        ASSERT_TRUE(eventually(connected));
        const ssize_t sent = send(sockets_.back().number, words.data(), words.size(), MSG_NOSIGNAL);
        // The status socket sends its answer without a request and then closes, which it may have done
        // already.
        const bool hung_up = sent < 0 && errno == EPIPE;
        ASSERT_TRUE(sent == std::ssize(words) || hung_up) << std::strerror(errno);
        if (!stays) sockets_.pop_back();
      }
    }
  }

 private:
  std::deque<RawSocket> sockets_;
};

Process rank_process(int rank, int size, const std::string& root, const std::function<void()>& body) {
  return Process([&] {
    become_rank(rank, size, root);
    body();
  });
}

void join_and_work() {
  Communicator world = Communicator::from_env();
  expect_working(world);
  world.close();
}

class Joining : public testing::Test {
 protected:
  std::string root_ = unique_root();

 private:
  ScopedVariable timeout_{"TROUPE_TIMEOUT", "20"};
  ScopedVariable quiet_{"TROUPE_LOG", "off"};
};

class JoiningOver : public Joining, public testing::WithParamInterface<int> {
 protected:
  void SetUp() override {
    if (port_.root.empty()) GTEST_SKIP() << "this host has no loopback address of that family";
  }

  ReservedPort port_{GetParam()};
};

TEST_P(JoiningOver, WorksOnEachTransportAndAgainAtTheSameRoot) {
  for (const char* name : {"tcp", "shm"}) {
    const ScopedVariable transport("TROUPE_TRANSPORT", name);
    std::vector<Process> job = start_job(
        3,
        [](Communicator& world) {
          expect_working(world);
          join_and_work();
        },
        port_.root);
    expect_all_passed(job);
  }
}

TEST_P(JoiningOver, ListensOnLoopbackOnly) {
  const ScopedVariable transport("TROUPE_TRANSPORT", "tcp");
  const auto body = [](Communicator& world) {
    std::vector<SocketAddress> listeners = own_listeners();
    std::erase_if(listeners, [](SocketAddress& address) { return address.data()->sa_family == AF_UNIX; });
    EXPECT_FALSE(listeners.empty());
    for (SocketAddress& address : listeners) {
      std::array<char, NI_MAXHOST> host{};
      getnameinfo(address.data(), address.length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
      EXPECT_TRUE(host.data() == std::string("127.0.0.1") || host.data() == std::string("::1"))
          << host.data();
    }
    world.barrier().get();
  };
  std::vector<Process> job = start_job(2, body, port_.root);
  expect_all_passed(job);
}

TEST_P(JoiningOver, IsNotStalledByStrangersOrAWrongSecret) {
  const ScopedVariable secret("TROUPE_SECRET", "right");
  std::vector<Process> job;
  job.push_back(rank_process(0, 2, port_.root, join_and_work));
  Strangers strangers;
  strangers.visit(port_.address);
  EXPECT_TRUE(rank_process(1, 2, port_.root, [] {
                EXPECT_TRUE(fails([] { Communicator::from_env({.secret = "wrong"}); }, access_denied,
                                  "TROUPE_SECRET"));
              }).passed());
  job.push_back(rank_process(1, 2, port_.root, join_and_work));
  expect_all_passed(job);
}

TEST_P(JoiningOver, SurvivesMoreIdleConnectionsAtTheRootThanItHasDescriptors) {
  if (!IdleConnections::make_room()) GTEST_SKIP() << "needs 4,000 descriptors";
  const auto flooded = make_shared_with_children<std::atomic<bool>>();
  std::vector<Process> job;
  for (const int rank : {0, 1}) {
    job.push_back(rank_process(rank, 2, port_.root, [&] {
      limit_descriptors();
      ASSERT_TRUE(rank == 0 || eventually([&] { return flooded->load(); }));
      join_and_work();
    }));
  }
  const IdleConnections strangers(port_.address);
  *flooded = true;
  expect_all_passed(job);
}

TEST_P(JoiningOver, AdmitsMoreRanksAtOnceThanItLetsConnectionsWaitToProveThemselves) {
  // A limit of 256 descriptors leaves room for only 32 connections that have not finished their handshake.
  constexpr int size = 56;
  std::vector<Process> job;
  for (int rank = size - 1; rank >= 0; --rank) {
    job.push_back(rank_process(rank, size, port_.root, [] {
      limit_descriptors(256);
      Communicator world = Communicator::from_env();
      // An algorithm that connects to every rank would need more descriptors than the limit.
      world.barrier({.algorithm = "dissemination"}).get();
      world.close();
    }));
  }
  expect_all_passed(job);
}

INSTANTIATE_TEST_SUITE_P(Family, JoiningOver, testing::Values(AF_INET, AF_INET6),
                         [](const auto& each) { return each.param == AF_INET ? "ipv4" : "ipv6"; });

TEST_F(Joining, StrangersAtARanksListenersDisturbNothing) {
  const ScopedVariable transport("TROUPE_TRANSPORT", "shm,tcp");
  std::vector<Process> job = start_job(3, [](Communicator& world) {
    const std::vector<SocketAddress> listeners = own_listeners();
    EXPECT_EQ(listeners.size(), 3) << "for shared memory, TCP and status";
    Strangers strangers;
    for (const SocketAddress& address : listeners) strangers.visit(address);
    expect_working(world);
    world.close();
  });
  expect_all_passed(job);
}

TEST_F(Joining, IdleConnectionsAtEveryListenerOfARankKeepNoPeerOut) {
  if (!IdleConnections::make_room()) GTEST_SKIP() << "needs 4,000 descriptors";
  const ScopedVariable transport("TROUPE_TRANSPORT", "tcp,shm");
  struct SharedProgress {
    std::array<SocketAddress, 3> listeners;
    std::atomic<bool> listed;
    std::atomic<bool> flooded;
  };
  const auto progress = make_shared_with_children<SharedProgress>();
  std::vector<Process> job = start_job(2, [&](Communicator& world) {
    if (world.rank() == 1) {
      limit_descriptors();
      const std::vector<SocketAddress> listeners = own_listeners();
      ASSERT_EQ(listeners.size(), progress->listeners.size());
      std::ranges::copy(listeners, progress->listeners.begin());
      progress->listed = true;
    }
    ASSERT_TRUE(eventually([&] { return progress->flooded.load(); }));
    // These calls open new connections, so a real peer has to get past the strangers.
    expect_working(world);
    Communicator part = world.split(0, 0).get();
    expect_working(part);
    EXPECT_LT(count_entries("/proc/self/fd"), 250);
    part.close();
    world.close();
  });
  ASSERT_TRUE(eventually([&] { return progress->listed.load(); }));
  std::deque<IdleConnections> strangers;
  for (const SocketAddress& address : progress->listeners) strangers.emplace_back(address);
  progress->flooded = true;
  expect_all_passed(job);
}

TEST_F(Joining, AnotherUserIsRefused) {
  constexpr uid_t nobody = 65534;
  if (!Process([] { _exit(setuid(nobody) == 0 ? 0 : 1); }).passed() || geteuid() == nobody) {
    GTEST_SKIP() << "needs the right to become another user";
  }
  const ReservedPort port(AF_INET);
  for (const std::string& root : {root_, port.root}) {
    Process first = rank_process(0, 2, root, join_and_work);
    EXPECT_TRUE(rank_process(1, 2, root, [&] {
                  ASSERT_EQ(setuid(nobody), 0);
                  EXPECT_TRUE(fails(join_and_work, access_denied, "same user"));
                  // Over TCP the other user's process may be a proxy.
                  EXPECT_EQ(!!fails(join_and_work, access_denied, "proxy, give both ends the same secret"),
                            root == port.root);
                }).passed());
    EXPECT_TRUE(rank_process(1, 2, root, join_and_work).passed());
    EXPECT_TRUE(first.passed());
  }
}

TEST_F(Joining, RanksThatNeverComeAreListed) {
  const ScopedVariable short_wait("TROUPE_TIMEOUT", "1");
  std::vector<Process> job;
  for (const int rank : {4, 2, 0}) {
    job.push_back(rank_process(rank, 5, root_, [] {
      EXPECT_TRUE(fails(join_and_work, timeout, "ranks 1, 3 did not join", std::vector{1, 3}));
    }));
  }
  job.push_back(rank_process(1, 2, unique_root(), [] { EXPECT_TRUE(blames(join_and_work, timeout, 0)); }));
  expect_all_passed(job);
}

TEST_F(Joining, RanksThatDisagreeAboutTheJobAreAllTold) {
  struct Claim {
    int rank;
    int size;
    bool strict;
    const char* words;
  };
  for (const Claim& odd : {Claim{1, 4, false, "the size of the job"}, Claim{1, 3, true, "strict mode"},
                           Claim{0, 3, false, "two processes claim to be rank 0"}}) {
    std::vector<Process> job;
    job.emplace_back([&] {
      const RootInfo root = RootInfo::create("127.0.0.1");
      in_threads(2, [&](int index) {
        const Claim claim = index == 0 ? Claim{0, 3, false, ""} : odd;
        const auto join = [&] {
          Communicator::from_root_info(root, claim.rank, claim.size, {.strict = claim.strict});
        };
        EXPECT_TRUE(fails(join, mismatch, odd.words));
      });
    });
    expect_all_passed(job);
  }
}

TEST_F(Joining, RanksWithNoTransportInCommonAreToldSo) {
  std::vector<Process> job;
  for (const int rank : {0, 1}) {
    job.push_back(rank_process(rank, 2, root_, [rank] {
      const auto join = [rank] { Communicator::from_env({.transport = rank == 0 ? "shm" : "tcp"}); };
      EXPECT_TRUE(fails(join, peer_lost, "TROUPE_TRANSPORT"));
    }));
  }
  expect_all_passed(job);
}

// RDMA and TCP share a listener, so only the transports in the roster keep the two ranks apart.
TEST_F(Joining, ARankThatAllowsTcpAloneIsNotLinkedToOneThatLeavesItOut) {
  std::vector<Process> job;
  for (const int rank : {0, 1}) {
    job.push_back(rank_process(rank, 2, root_, [rank] {
      const auto join = [rank] { Communicator::from_env({.transport = rank == 0 ? "shm,verbs" : "tcp"}); };
      EXPECT_TRUE(fails(join, peer_lost, "TROUPE_TRANSPORT"));
    }));
  }
  expect_all_passed(job);
}

TEST_F(Joining, ByVerbsAloneWithNoSuchDeviceTellsEveryRankWhy) {
  const ScopedVariable device("TROUPE_VERBS_DEVICE", "absent0");
  std::vector<Process> job;
  for (const int rank : {0, 1}) {
    job.push_back(rank_process(rank, 2, root_, [] {
      const auto join = [] { Communicator::from_env({.transport = "verbs"}); };
      EXPECT_TRUE(fails(join, invalid_argument, "verbs only, but TROUPE_VERBS_DEVICE names absent0"));
    }));
  }
  expect_all_passed(job);
}

// One rank runs out of descriptors at each step of its start in turn, and stays alive.
TEST_F(Joining, ARankThatRunsOutOfDescriptorsHangsNobody) {
  const ScopedVariable short_wait("TROUPE_TIMEOUT", "2");
  const ScopedVariable warnings("TROUPE_LOG", "warn");
  constexpr int max_spare = 32;
  struct Outcome {
    std::atomic<int> ended;
    std::atomic<int> failed;
  };
  const auto outcomes = make_shared_with_children<std::array<Outcome, 2 * max_spare>>();
  std::vector<Process> processes;
  for (int index = 0; index < 2 * max_spare; ++index) {
    const std::string root = unique_root();
    for (const int rank : {0, 1}) {
      processes.push_back(rank_process(rank, 2, root, [&] {
        const bool short_of_them = rank == index % 2;
        if (short_of_them) {
          dup2(memfd_create("warnings", 0), STDERR_FILENO);
          close_range(3, ~0U, 0);
          const rlimit limit{3U + index / 2, 3U + index / 2};
          ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
        }
        const std::optional<Error> error = error_of(join_and_work);
        if (error && short_of_them) {
          // The peer's error may arrive first. The real cause is then in a warning on standard error.
          std::string said(4096, '\0');
          said.resize(pread(STDERR_FILENO, said.data(), said.size(), 0));
          said += error->what();
          EXPECT_NE(said.find("ulimit -n"), std::string::npos) << index << ": " << said;
        }
        outcomes->at(index).failed += error ? 1 : 0;
        ++outcomes->at(index).ended;
        EXPECT_TRUE(eventually([&] { return outcomes->at(index).ended == 2; }, 10s)) << index;
      }));
    }
  }
  expect_all_passed(processes);
  EXPECT_EQ(outcomes->front().failed, 2);
  EXPECT_EQ(outcomes->back().failed, 0);
}

TEST_F(Joining, TooFewDescriptorsAreAnErrorAtOnce) {
  Process process([] {
    const ScopedVariable quiet("TROUPE_LOG", "off");
    const rlimit limit{200, 200};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    for (const int size : {12, 20, 64}) {
      const auto join_and_work = [&] {
        std::vector<Communicator> ranks = Communicator::in_process(size, {.timeout = never});
        std::vector<Future<void>> barriers;
        barriers.reserve(size);
        for (Communicator& rank : ranks) barriers.push_back(rank.barrier({.algorithm = "mesh_one_shot"}));
        when_all(std::move(barriers)).get();
      };
      EXPECT_TRUE(fails(join_and_work, ErrorCode::system, "ulimit -n")) << size;
    }
  });
  EXPECT_TRUE(process.passed());
}

// At some of these limits, a rank fails before it has contacted the root.
TEST_F(Joining, ThreadsNeverWaitForOneThatRanShort) {
  const auto joins_within = [](rlim_t descriptors) {
    const ScopedVariable quiet("TROUPE_LOG", "off");
    const rlimit limit{descriptors, descriptors};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    try {
      EXPECT_EQ(Communicator::in_process(3, {.timeout = never}).size(), 3U);
      EXPECT_GT(descriptors, 30U);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::system) << error.what();
    }
  };
  for (rlim_t descriptors = 12; descriptors < 72; ++descriptors)
    ASSERT_TRUE(Process([&] { joins_within(descriptors); }).passed()) << descriptors;
}

}  // namespace
}  // namespace troupe::test
