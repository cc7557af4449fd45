// All communicators of two processes share one connection, and none of them can harm the others through it.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "tests/end_to_end/network/traffic.hpp"
#include "tests/support/connections.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

class Sharing : public ModeTest {
  ScopedVariable record_{"TROUPE_RECORD", "off"};
};

void run_pair(const RankBody& body) {
  std::vector<Process> job = start_job(2, [&](Communicator& world) {
    body(world);
    world.barrier().get();
    world.close();
  });
  expect_all_passed(job);
}

std::ptrdiff_t count_sockets() {
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"), [](const auto& entry) {
    std::error_code closed;
    return entry.is_socket(closed);
  });
}

void use_every_lane(Communicator& group) {
  expect_right_sum(group, 4096);
  expect_right_messages(group, 4096);
  Window<int> window = group.allocate<int>(16).get();
  Channel channel = group.channel(window, 1 - group.rank()).get();
  channel.signal().get();
  channel.wait().get();
}

TEST_P(Sharing, SocketsAndThreadsDoNotGrowWithCommunicatorsOrLanes) {
  run_pair([](Communicator& world) {
    expect_working(world);
    const std::ptrdiff_t sockets = count_sockets();
    const std::size_t threads = count_entries("/proc/self/task");
    use_every_lane(world);
    std::vector<Communicator> splits;
    for (int count = 0; count < 12; ++count) use_every_lane(splits.emplace_back(world.split(0, count).get()));
    EXPECT_LE(count_sockets(), sockets);
    EXPECT_EQ(count_entries("/proc/self/task"), threads);
    world.barrier().get();
  });
}

TEST_P(Sharing, AnAbortInTheMiddleOfLargeCallsLeavesTheOthersWorking) {
  run_pair([](Communicator& world) {
    Communicator bystander = world.split(0, 0).get();
    for (const int culprit : {0, 1}) {
      Communicator doomed = world.split(0, 0).get();
      expect_working(doomed);
      std::vector<std::int64_t> lost(4 * mib);
      std::vector<std::int64_t> kept = sequence(4 * mib, world.rank());
      Future<void> doomed_sum = doomed.all_reduce(lost, lost, ReduceOp::sum);
      Future<void> kept_sum = bystander.all_reduce(kept, kept, ReduceOp::sum);
      expect_working(world);
      if (world.rank() == culprit) doomed.abort();
      // The sum may have finished first, but the barrier cannot, since the culprit never calls it.
      const auto finish = [&] {
        doomed_sum.get();
        doomed.barrier().get();
      };
      EXPECT_TRUE(fails(finish, ErrorCode::aborted));
      // A failed call's buffer may be freed at once, though the connection may still hold frames from it.
      lost = std::vector<std::int64_t>();
      kept_sum.get();
      EXPECT_TRUE(kept == sequence(4 * mib, 1, 2));
      expect_right_messages(world, mib);
    }
  });
}

TEST_P(Sharing, CommunicatorsThatNobodyReadsHoldUpNoOther) {
  constexpr int small_messages = 300;
  struct Backlog {
    Communicator group;
    std::vector<std::int64_t> large{};
    std::vector<Future<void>> calls{};
  };
  run_pair([](Communicator& world) {
    const std::vector<std::int64_t> small = sequence(4096, 7);
    expect_right_sum(world, 8 * mib);
    std::vector<Backlog> backlogs(4);
    for (Backlog& each : backlogs) {
      each.group = world.split(0, 0).get();
      expect_working(each.group);
      each.large = sequence(8 * mib, world.rank());
      if (world.rank() == 1) continue;
      each.calls.push_back(each.group.broadcast(each.large, 0));
      for (int count = 0; count < small_messages; ++count) each.calls.push_back(each.group.send(small, 1));
    }
    expect_right_sum(world, 8 * mib);
    expect_right_messages(world, 8 * mib);
    for (Backlog& each : backlogs) {
      for (Future<void>& call : each.calls) call.get();
      if (world.rank() == 0) continue;
      each.group.broadcast(each.large, 0).get();
      EXPECT_TRUE(each.large == sequence(8 * mib, 0));
      for (int count = 0; count < small_messages; ++count) {
        std::vector<std::int64_t> received(small.size());
        each.group.recv(received, 0).get();
        ASSERT_TRUE(received == small);
      }
    }
    world.barrier().get();
  });
}

/// Takes all the descriptors that this process has left, for as long as it exists.
class DescriptorHoard {
 public:
  DescriptorHoard() {
    limit_descriptors(128);
    for (int taken = 0; (taken = dup(STDOUT_FILENO)) >= 0;) taken_.push_back(taken);
  }
  DescriptorHoard(const DescriptorHoard&) = delete;
  ~DescriptorHoard() {
    for (const int taken : taken_) close(taken);
  }

 private:
  std::vector<int> taken_;
};

std::optional<Error> error_of_a_used_split(Communicator& world) {
  return error_of([&] {
    Communicator split = world.split(0, 0).get();
    expect_right_sum(split, mib);
    expect_right_messages(split, mib);
    split.barrier().get();
  });
}

// One rank makes a ring's descriptor and the other receives it, so each rank takes a turn at having none
// left.
TEST_P(Sharing, ASplitWithoutDescriptorsFailsAloneOrNeedsNone) {
  const ScopedVariable quiet("TROUPE_LOG", "off");
  for (const int short_rank : {0, 1}) {
    run_pair([&](Communicator& world) {
      Communicator older = world.split(0, 0).get();
      for (Communicator* group : {&world, &older}) expect_right_sum(*group, mib);
      world.barrier().get();
      std::optional<DescriptorHoard> hoard;
      if (world.rank() == short_rank) hoard.emplace();
      const std::optional<Error> error = error_of_a_used_split(world);
      if (GetParam().transport == std::string("shm")) {
        EXPECT_TRUE(fails([&] { throw Error(error.value()); }, ErrorCode::system, "ulimit -n"));
      } else if (error && GetParam().transport == std::string("tcp")) {
        ADD_FAILURE() << error->what();
      }
      for (Communicator* group : {&world, &older}) expect_right_sum(*group, mib);
      hoard.reset();
      world.barrier().get();
      EXPECT_FALSE(error_of_a_used_split(world));
    });
  }
}

// Ranks 0 and 3 of six exchange no heartbeats, so they connect only at their first message.
TEST(RunningJobs, OutlastAWhileInWhichARankCannotAccept) {
  using namespace std::chrono_literals;
  const ScopedVariable quiet("TROUPE_LOG", "off");
  const auto is_short = make_shared_with_children<std::atomic<bool>>();
  std::vector<Process> job = start_job(6, [&](Communicator& world) {
    int word = world.rank();
    if (world.rank() == 3) {
      // With a limit of 0, even the descriptor that the rank keeps in reserve is of no use.
      rlimit before{};
      ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
      const rlimit none{0, before.rlim_max};
      ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
      *is_short = true;
      std::this_thread::sleep_for(3s);
      ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
      world.recv(word, 0).get();
      EXPECT_EQ(word, 0);
    } else if (world.rank() == 0) {
      ASSERT_TRUE(eventually([&] { return is_short->load(); }));
      world.send(word, 3).get();
    }
    world.close();
  });
  expect_all_passed(job);
}

TEST(SharedRings, ThatASplitCannotHaveFailItAlone) {
  const ScopedVariable transport("TROUPE_TRANSPORT", "shm");
  const ScopedVariable quiet("TROUPE_LOG", "off");
  const ScopedVariable no_record("TROUPE_RECORD", "off");
  run_pair([](Communicator& world) {
    expect_right_sum(world, mib);
    world.barrier().get();
    rlimit before{};
    ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
    const rlimit small{mib / 4, before.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
    const std::optional<Error> error = error_of_a_used_split(world);
    expect_right_sum(world, mib);
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
    EXPECT_TRUE(fails([&] { throw Error(error.value()); }, ErrorCode::system, "ulimit -f"));
    world.barrier().get();
    EXPECT_FALSE(error_of_a_used_split(world));
  });
}

// These two modes have both transports and both kinds of dispatch between them.
INSTANTIATE_TEST_SUITE_P(In, Sharing, testing::Values(all_modes().front(), all_modes().back()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace troupe::test
