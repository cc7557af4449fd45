// Calls from one thread are cheaper, because the loop's lock and the communicator's count of calls favour
// that thread. These tests bring in others, and are most telling under the sanitizers.
#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using Threads = ModeTest;

void send_to_self(Communicator& world, int tag, int value) {
  int received = -1;
  Future<Received> receive = world.recv(received, 0, tag);
  world.send(value, 0, tag).get();
  receive.get();
  EXPECT_EQ(received, value);
}

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

bool has_thread_named(const std::string& wanted) {
  return std::ranges::any_of(std::filesystem::directory_iterator("/proc/self/task"), [&](const auto& task) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    return name == wanted;
  });
}

TEST_P(Threads, MayInterruptOneThatCallsAllTheTime) {
  Communicator world = std::move(Communicator::in_process(1)[0]);
  std::atomic<int> interrupters = 2;
  in_threads(3, [&](int thread) {
    for (int value = 0; thread == 0 && interrupters > 0; ++value) send_to_self(world, thread, value);
    for (int value = 0; thread > 0 && value < scaled(300); ++value) {
      std::this_thread::sleep_for(thread * 300us);
      send_to_self(world, thread, value);
    }
    if (thread > 0) --interrupters;
  });
}

TEST_P(Threads, FreeTheCommunicatorWithItsLastFutureWhicheverDestroysWhat) {
  // The first job opens the descriptors that the process keeps.
  Communicator::in_process(1);
  // The job's root has a thread of its own, which may close its sockets after the join has returned.
  ASSERT_TRUE(eventually([] { return !has_thread_named("troupe-root"); }));
  const std::ptrdiff_t before = open_descriptors();
  for (int round = 0; round < 20; ++round) {
    Communicator world = std::move(Communicator::in_process(1)[0]);
    std::array<std::vector<Future<void>>, 2> futures;
    std::atomic<bool> has_started = false;
    in_threads(3, [&](int thread) {
      for (int i = 0; thread == 0 && i < 200; ++i) futures.at(i % 2).push_back(world.barrier());
      if (thread == 0) has_started = true;
      while (!has_started) std::this_thread::yield();
      if (thread == round % 3) world = {};
      for (std::size_t i = 0; thread < 2 && i < 100; ++i) futures.at(thread)[i].get();
    });
    ASSERT_TRUE(eventually([&] { return open_descriptors() == before; })) << "in round " << round;
  }
}

// A thread's own variables are destroyed before others that may still make calls.
TEST_P(Threads, MayMakeStridedCallsWhileTheyEnd) {
  struct LastCall {
    void run() {
      const Buffer column = strided(values.data(), values.size() / 2, 2);
      world->all_reduce(column, column, ReduceOp::logical_or).get();
    }
    ~LastCall() {
      run();
      EXPECT_EQ(std::ranges::count(values, 1), 2000);
    }
    Communicator* world;
    std::vector<int> values = std::vector(4000, 7);
  };
  Communicator world = std::move(Communicator::in_process(1)[0]);
  in_threads(1, [&](int /*thread*/) {
    thread_local LastCall last{&world};
    last.run();
  });
}

TROUPE_IN_ALL_MODES(Threads);

}  // namespace
}  // namespace troupe::test
