// Collectives that are in progress at once, on ranks that a rank table puts on different hosts.
#include <algorithm>
#include <list>
#include <numeric>

#include "tests/support/cases.hpp"
#include "tests/support/files.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

class Overlapping : public ModeTest {
 protected:
  /// Runs `body` in a process for each rank, each of which has a host to itself.
  void run_on_hosts(int hosts, const RankBody& body) {
    std::vector<int> own_hosts(hosts);
    std::iota(own_hosts.begin(), own_hosts.end(), 0);
    const std::string path = folder_.write("table.json", rank_table_text(own_hosts));
    const ScopedVariable root("TROUPE_ROOT", unique_root());
    std::vector<Process> processes;
    processes.reserve(hosts);
    for (int rank = 0; rank < hosts; ++rank) {
      processes.emplace_back([&] {
        Communicator world = Communicator::from_rank_table(path, rank);
        body(world);
        world.close();
      });
    }
    expect_all_passed(processes);
  }

  Folder folder_;
};

// Rank 1 waits at a gate until rank 0 opens it. Messages do not wait for collectives.
void open_gate(Communicator& world) {
  const std::vector<int> token(1);
  world.send(token, 1).get();
}
void wait_at_gate(Communicator& world) {
  std::vector<int> token(1);
  world.recv(token, 0).get();
}

TEST_P(Overlapping, SmallCallsPassAnEarlierCallButABarrierAndAConflictingCallDoNot) {
  run_on_hosts(2, [](Communicator& world) {
    std::vector<int> large(1 << 18, world.rank());
    std::vector<int> small(4, world.rank() + 5);
    std::vector<int> tail(4);
    if (world.rank() == 1) wait_at_gate(world);
    Future<void> first = world.broadcast(large, 1);
    // Rank 0 only sends in the next two calls, so nothing but a conflict could hold them up.
    Future<void> passing = world.broadcast(small, 0);
    Future<void> conflicting = world.broadcast(world.rank() == 0 ? std::span(large).last(4) : tail, 0);
    Future<void> barrier = world.barrier();
    passing.get();
    if (world.rank() == 0) {
      EXPECT_FALSE(conflicting.wait_for(20ms));
      EXPECT_FALSE(first.ready());
      open_gate(world);
    }
    barrier.get();
    EXPECT_TRUE(first.ready() && conflicting.ready());
    EXPECT_EQ(small, std::vector(4, 5));
    EXPECT_EQ(tail, std::vector(4, world.rank()));
    EXPECT_EQ(std::ranges::count(large, 1), std::ssize(large));
  });
}

TEST_P(Overlapping, SixtyFourAllReducesAllSendBeforeAnyFinishes) {
  // Rank 1 makes no call at first, so the channel must have a slot for each of rank 0's frames.
  const ScopedVariable platform("TROUPE_PLATFORM", "channel_depth=80");
  run_on_hosts(2, [](Communicator& world) {
    std::vector<int> values(65, 1 + world.rank());
    std::vector<Future<void>> calls;
    if (world.rank() == 1) wait_at_gate(world);
    for (int& value : std::span(values).first(64))
      calls.push_back(world.all_reduce(std::span(&value, 1), std::span(&value, 1), ReduceOp::sum));
    // This call needs only a slot, so it finishes if the calls before it have not kept it from starting.
    Future<void> last = world.broadcast(std::span(values).last(1), 0);
    if (world.rank() == 0) {
      last.get();
      EXPECT_FALSE(calls[0].ready());
      open_gate(world);
    }
    when_all(std::move(calls)).get();
    EXPECT_EQ(std::ranges::count(std::span(values).first(64), 3), 64);
  });
}

TEST_P(Overlapping, CallsThatAreMadeBackToBackStartThoughNobodyWaits) {
  const std::filesystem::path received = folder_.write("received", "");
  run_on_hosts(2, [&](Communicator& world) {
    std::vector<int> values(16, world.rank());
    world.rank() == 0 ? open_gate(world) : wait_at_gate(world);
    world.barrier().get();
    if (world.rank() == 1) {
      for (int& value : values) world.recv(std::span(&value, 1), 0).get();
      EXPECT_EQ(values, std::vector(16, 0));
      std::filesystem::remove(received);
      return;
    }
    std::vector<Future<void>> sends;
    sends.reserve(values.size());
    for (int& value : values) sends.push_back(world.send(std::span(&value, 1), 1));
    EXPECT_TRUE(eventually([&] { return !std::filesystem::exists(received); }));
  });
}

TEST_P(Overlapping, AChainOfCallsOnOneBufferRunsInOrder) {
  run_on_hosts(3, [](Communicator& world) {
    for (const std::size_t count : {1, 100'000}) {
      std::vector<std::int64_t> values(count, 1);
      std::vector<Future<void>> calls;
      for (int left = 10; left > 0; --left) calls.push_back(world.all_reduce(values, values, ReduceOp::sum));
      when_all(std::move(calls)).get();
      EXPECT_EQ(std::ranges::count(values, 59'049), std::ssize(values));
    }
  });
}

void run_random_calls(Communicator& world, std::uint64_t first_seed, int calls, std::size_t max_bytes) {
  std::list<CaseBuffers> buffers;
  std::vector<Future<void>> futures;
  for (std::uint64_t seed = first_seed; seed < first_seed + calls; ++seed) {
    const Case call = random_case(seed, world, false, seed % 3 == 0 ? max_bytes : 256);
    futures.push_back(buffers.emplace_back(call, world.rank()).start(world));
  }
  when_all(std::move(futures)).get();
  for (const CaseBuffers& each : buffers) EXPECT_TRUE(each.check_result());
}

TEST_P(Overlapping, RandomCallsOfAllSizesAreRight) {
  run_on_hosts(4, [](Communicator& world) { run_random_calls(world, 0, scaled(60), 1U << 20); });
}

TEST_P(Overlapping, MoreCallsAndTurnsThanTheLimitsFinishWithOneCredit) {
  const ScopedVariable platform("TROUPE_PLATFORM", "channel_depth=1,chunk_bytes=1K,network_chunk_bytes=1K");
  run_on_hosts(3, [](Communicator& world) {
    std::vector<int> large(400'000, 1);
    Future<void> sum = world.all_reduce(large, large, ReduceOp::sum, {.algorithm = "ring"});
    run_random_calls(world, 100, 200, 8U << 10);
    sum.get();
    EXPECT_EQ(std::ranges::count(large, 3), std::ssize(large));
  });
}

TEST_P(Overlapping, CallsOnWindowsMixWithOthers) {
  run_on_hosts(3, [](Communicator& world) {
    const Window<int> window = world.allocate<int>(100'000).get();
    const std::span<int> shared(window.data(), window.size());
    std::ranges::fill(shared, 1);
    std::vector<int> before(1, 1);
    Future<void> first = world.all_reduce(before, before, ReduceOp::sum);
    Future<void> second = world.all_reduce(shared, shared, ReduceOp::sum);
    run_random_calls(world, 400, 20, 1U << 18);
    when_all(std::move(first), std::move(second)).get();
    EXPECT_EQ(before[0], 3);
    EXPECT_EQ(std::ranges::count(shared, 3), std::ssize(shared));
  });
}

TEST_P(Overlapping, AMismatchInALaterCallNamesThatCall) {
  run_on_hosts(2, [](Communicator& world) {
    std::vector<int> large(1 << 20);
    std::vector<int> small(1 + world.rank());
    Future<void> first = world.all_reduce(large, large, ReduceOp::sum);
    Future<void> second = world.all_reduce(small, small, ReduceOp::sum);
    EXPECT_TRUE(fails([&] { second.get(); }, ErrorCode::mismatch, "#2", std::vector{0, 1}));
    error_of([&] { first.get(); });
  });
}

TEST_P(Overlapping, ATimeoutNamesTheRankThatItsOwnCallWaitsFor) {
  run_on_hosts(3, [](Communicator& world) {
    std::vector<int> values(2);
    if (world.rank() > 0) {
      EXPECT_TRUE(fails([&] { wait_at_gate(world); }, ErrorCode::timeout));
      return;
    }
    Future<void> patient = world.broadcast(std::span(values).first(1), 1);
    Future<void> urgent = world.broadcast(std::span(values).last(1), 2, {.timeout = 500ms});
    EXPECT_TRUE(fails([&] { urgent.get(); }, ErrorCode::timeout, "#2", std::vector{2}));
    error_of([&] { patient.get(); });
  });
}

TEST_P(Overlapping, ShrinkCountsOnlyTheCallsBeforeTheFirstUnfinishedOne) {
  run_on_hosts(2, [](Communicator& world) {
    std::vector<int> values(3);
    const auto part = [&](std::size_t index) { return std::span(values).subspan(index, 1); };
    world.broadcast(part(0), 0).get();
    if (world.rank() == 0) {
      // Rank 1 never makes these calls. The second succeeds here all the same, because this rank only sends.
      Future<void> stuck = world.broadcast(part(1), 1);
      world.broadcast(part(2), 0).get();
      EXPECT_EQ(world.calls(), 3);
      open_gate(world);
      EXPECT_TRUE(fails([&] { stuck.get(); }, ErrorCode::aborted, "rank 1"));
      world = world.shrink({.allow_minority = true}).get();
      EXPECT_EQ(world.size(), 1);
      EXPECT_EQ(world.lineage().finished_calls, 1);
    } else {
      wait_at_gate(world);
      world.abort();
    }
  });
}

TROUPE_IN_ALL_MODES(Overlapping);

}  // namespace
}  // namespace troupe::test
