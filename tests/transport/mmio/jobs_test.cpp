// Jobs that run to completion over MMIO.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/transport/mmio/fixture.hpp"
#include "tests/transport/mmio/workload.hpp"

namespace troupe::test {
namespace {

using MmioJobs = MmioTest;

TEST_F(MmioJobs, MatchTheReference) {
  for (int size = 1; size <= 5; ++size) {
    const std::uint64_t seed = (GTEST_FLAG_GET(random_seed) * 10 + size) * 1000;
    run(size, [&](Communicator& world) { run_mixed_workload(world, seed, 60, 3 << 20); });
  }
}

TEST_F(MmioJobs, MatchTheReferenceThroughTheMailbox) {
  const ScopedVariable dispatch("TROUPE_DISPATCH", "mailbox");
  for (const int size : {2, 5})
    run(size, [&](Communicator& world) { run_mixed_workload(world, 7000 + size * 100, 40, 1 << 20); });
}

TEST_F(MmioJobs, MatchTheReferenceInTheSmallestRegion) {
  file_.fill(58'880, 2);
  run(3, [](Communicator& world) { run_mixed_workload(world, 8000, 40, 200'000); });
}

TEST_F(MmioJobs, OpenNoSocketButTheOneForStatus) {
  run(2, [](Communicator& world) {
    expect_working(world);
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      const int descriptor = std::stoi(entry.path().filename());
      // Skip the inherited descriptors, which are not close-on-exec.
      if (!entry.is_socket() || fcntl(descriptor, F_GETFD) != FD_CLOEXEC) continue;
      sockaddr_un name{};
      socklen_t length = sizeof name;
      ASSERT_EQ(getsockname(descriptor, reinterpret_cast<sockaddr*>(&name), &length), 0);
      EXPECT_TRUE(std::string_view(&name.sun_path[1]).starts_with("troupe-status-")) << descriptor;
    }
    world.close();
  });
}

TEST_F(MmioJobs, BackOffWhileTheyWait) {
  run(2, [](Communicator& world) {
    const auto wakings = [] {
      rusage usage{};
      getrusage(RUSAGE_SELF, &usage);
      return usage.ru_nvcsw;
    };
    expect_working(world);
    std::this_thread::sleep_for(300ms);
    const long before = wakings();
    const Clock::time_point start = Clock::now();
    std::this_thread::sleep_for(1s);
    EXPECT_LT(wakings() - before, (Clock::now() - start) / 2ms);
    work_and_close(world);
  });
}

TEST_F(MmioJobs, AreNotDisturbedByAForkedChildsExit) {
  run(2, [](Communicator& world) {
    expect_working(world);
    const pid_t child = fork();
    if (child == 0) {
      {
        const Communicator copy = std::move(world);
      }
      _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    std::this_thread::sleep_for(100ms);
    work_and_close(world);
  });
}

TEST_F(MmioJobs, RunInOneProcess) {
  Process process([] {
    for (const int size : {3, 1, 4}) {
      std::vector<Communicator> ranks = Communicator::in_process(size);
      on_each(ranks, work_and_close);
    }
  });
  EXPECT_TRUE(process.passed());
}

TEST_F(MmioJobs, StartFromARootInfo) {
  Process process([] {
    const RootInfo root = RootInfo::create("127.0.0.1");
    in_threads(2, [&](int rank) {
      Communicator world = Communicator::from_root_info(root, rank, 2);
      work_and_close(world);
    });
  });
  EXPECT_TRUE(process.passed());
}

TEST_F(MmioJobs, StartFromARankTableWithNoAddress) {
  const Folder folder;
  const std::string table =
      folder.write("table.json", R"({"version": "1.0", "status": "completed", "server_list": [
      {"server_id": "a", "device": [{"device_id": "0", "rank_id": "0"}]},
      {"server_id": "b", "device": [{"device_id": "0", "rank_id": "1"}]}]})");
  Process process([&] {
    in_threads(2, [&](int rank) {
      Communicator world = Communicator::from_rank_table(table, rank);
      work_and_close(world);
    });
  });
  EXPECT_TRUE(process.passed());
}

}  // namespace
}  // namespace troupe::test
