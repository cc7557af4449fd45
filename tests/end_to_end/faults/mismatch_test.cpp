// Ranks that disagree about a call, or come late to it.
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <span>
#include <thread>

#include "tests/support/cases.hpp"
#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

// Raises the limit on open files, since these tests run dozens of jobs in one process.
void allow_many_descriptors() {
  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  limit.rlim_cur = limit.rlim_max;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

struct Disagreement {
  std::string field;
  Case usual;
  Case odd;
};

// A rank that only sends may finish the mismatched call. If every rank only sends, it may finish the next
// call too, because its peers have not yet found the stray frames.
void expect_named(const Disagreement& disagreement, int odd_rank) {
  std::vector<Communicator> ranks = Communicator::in_process(disagreement.usual.ranks);
  on_each(ranks, [&](Communicator& world) {
    SCOPED_TRACE(describe(disagreement.usual) + " against " + describe(disagreement.odd) + " on rank " +
                 std::to_string(odd_rank));
    CaseBuffers case_buffers(world.rank() == odd_rank ? disagreement.odd : disagreement.usual, world.rank());
    const std::optional<Error> error = error_of([&] {
      case_buffers.start(world).get();
      world.barrier().get();
      world.barrier().get();
    });
    ASSERT_TRUE(error.has_value());
    const auto rethrow = [&] { throw Error(*error); };
    EXPECT_TRUE(fails(rethrow, mismatch, "the " + disagreement.field + " of"));
    EXPECT_TRUE(fails(rethrow, mismatch, "rank " + std::to_string(odd_rank) + " has"));
    EXPECT_EQ(std::ranges::count(error->culprits(), odd_rank), 1);
  });
}

// Runs the cases concurrently, because ranks whose plans never exchange a frame wait a second before they
// compare their calls.
void expect_all_named(const std::vector<Disagreement>& disagreements) {
  allow_many_descriptors();
  in_threads(static_cast<int>(disagreements.size()), [&](int index) {
    expect_named(disagreements[index], index % disagreements[index].usual.ranks);
  });
}

template <class Field, class Value>
Disagreement differ(const std::string& name, const Case& usual, Field Case::* field, Value value) {
  Disagreement disagreement{name, usual, usual};
  disagreement.odd.*field = value;
  return disagreement;
}

using Mismatch = ModeTest;

TEST_P(Mismatch, InAnyFieldIsNamedOnEveryRank) {
  std::vector<Disagreement> disagreements;
  for (const Kind kind : {Kind::broadcast, Kind::all_reduce, Kind::reduce, Kind::all_gather, Kind::gather,
                          Kind::reduce_scatter, Kind::scatter, Kind::all_to_all}) {
    const Case usual{.ranks = 3, .kind = kind, .count = 100};
    disagreements.push_back(differ("count", usual, &Case::count, 101));
    disagreements.push_back(differ("type", usual, &Case::type, DataType::int32));
    disagreements.push_back(differ("collective", usual, &Case::kind, Kind::barrier));
    if (kind == Kind::all_reduce || kind == Kind::reduce || kind == Kind::reduce_scatter) {
      disagreements.push_back(differ("operator", usual, &Case::op, ReduceOp::max));
    }
  }
  const Case one_shot{.ranks = 4, .count = 100, .algorithm = "mesh_one_shot"};
  disagreements.push_back(differ("algorithm", one_shot, &Case::algorithm, "ring"));
  expect_all_named(disagreements);
}

TEST_P(Mismatch, InTheRootIsNamedEvenWhereNoFrameWouldShowIt) {
  std::vector<Disagreement> disagreements;
  for (const Kind kind : {Kind::broadcast, Kind::reduce, Kind::gather, Kind::scatter}) {
    // Add each case three times, so that the rank that disagrees is in turn the others' root, its own root,
    // and neither.
    disagreements.resize(disagreements.size() + 3,
                         differ("root", {.ranks = 3, .kind = kind, .count = 5}, &Case::root, 1));
  }
  expect_all_named(disagreements);
}

TEST_P(Mismatch, InCountIsNamedAcrossEveryAlgorithmThreshold) {
  std::vector<Disagreement> disagreements;
  for (std::size_t count = 256; count <= 1U << 18; count *= 4) {
    for (const Kind kind : {Kind::all_reduce, Kind::broadcast}) {
      disagreements.push_back(
          differ("count", {.ranks = 4, .kind = kind, .count = count}, &Case::count, count * 4));
    }
  }
  disagreements.push_back(differ("count", {.ranks = 4, .count = 1}, &Case::count, 0));
  expect_all_named(disagreements);
}

TEST_P(Mismatch, InUnequalPartsIsNamed) {
  const auto expect_caught =
      [](const std::function<Future<void>(Communicator&, std::span<int>, View)>& call) {
        run(3, [&](Communicator& world) {
          std::vector<int> in(9);
          std::vector<int> out(9);
          const auto both = [&] {
            call(world, in, out).get();
            world.barrier().get();
          };
          EXPECT_TRUE(fails(both, mismatch, "rank 2 has"));
        });
      };
  expect_caught([](Communicator& world, std::span<int> in, View out) {
    return world.all_gatherv(in.first(2), out, world.rank() == 2 ? Partition{1, 3, 2} : Partition{2, 2, 2});
  });
  expect_caught([](Communicator& world, std::span<int> in, View out) {
    return world.all_to_allv(in, {2, 2, 2}, out, world.rank() == 2 ? Partition{0, 2, 2} : Partition{2, 2, 2});
  });
}

TEST_P(Mismatch, ReachesARankThatOnlySentThroughClose) {
  run(2, [](Communicator& world) {
    std::vector<int> values(1 + world.rank());
    const auto call_and_close = [&] {
      world.broadcast(values, 0).get();
      world.close();
    };
    EXPECT_TRUE(fails(call_and_close, mismatch, "count", std::vector{0, 1}));
  });
}

TEST_P(Mismatch, BetweenTwoRootsIsFoundByClose) {
  run(2, [](Communicator& world) {
    std::vector<int> values(1);
    const auto call_and_close = [&] {
      world.broadcast(values, world.rank()).get();
      world.close();
    };
    EXPECT_TRUE(fails(call_and_close, mismatch, "root", std::vector{0, 1}));
  });
}

using NamedCall = std::function<void(Communicator&, std::span<float>, const CallOptions&)>;

// Each of these calls runs on two ranks, in a buffer of four elements.
const std::vector<NamedCall> collectives_in_place{
    [](auto& world, auto all, auto& options) { world.broadcast(all, 0, options).get(); },
    [](auto& world, auto all, auto& options) { world.all_reduce(all, all, ReduceOp::sum, options).get(); },
    [](auto& world, auto all, auto& options) { world.all_to_all(all, all, options).get(); },
    [](auto& world, auto all, auto& options) {
      world.all_gatherv(all.subspan(2 * world.rank(), 2), all, {2, 2}, options).get();
    },
    [](auto& world, auto all, auto& options) {
      Tiles tiles = world.all_reduce_in_tiles(all, all, ReduceOp::sum, 2, options);
      when_all(tiles.commit(0), tiles.commit(1)).get();
    },
    [](auto& world, auto all, auto& options) { world.template allocate<float>(all.size(), options).get(); },
};

TEST_P(Mismatch, InTheNameOfATypeIsNamed) {
  for (const NamedCall& call : collectives_in_place) {
    run(2, [&](Communicator& world) {
      std::vector<float> values(4);
      call(world, values, {.type_name = "complex64"});
      // Repeat the same call, to check that a cached plan does not hide the differing type name.
      const auto differing = [&] {
        call(world, values, {.type_name = world.rank() == 0 ? "complex64" : ""});
        world.close();
      };
      world.barrier({.type_name = world.rank() == 0 ? "ignored" : ""}).get();
      EXPECT_TRUE(fails(differing, mismatch, " complex64 (as fp32), rank 1 ", std::vector{0, 1}));
    });
  }
}

TEST_P(Mismatch, InTheNameOfATypeIsFoundWhereNoFrameWouldShowIt) {
  run(2, [](Communicator& world) {
    // Each rank takes the other for the root, so neither sends data, and only their notices reveal the
    // mismatch.
    const auto call = [&] {
      std::vector<std::byte> values(4);
      world.broadcast(values, 1 - world.rank(), {.type_name = world.rank() == 0 ? ">f4" : "a long name"})
          .get();
    };
    EXPECT_TRUE(fails(call, mismatch, "rank 0 has >f4 (as byte), rank 1 has custom type "));
  });
}

TEST_P(Mismatch, InTheNameOfAMessagesTypeFailsOnlyTheReceive) {
  for (const std::size_t bytes : {1, 1 << 20}) {
    run(2, [bytes](Communicator& world) {
      std::vector<std::byte> first(bytes);
      std::vector<std::byte> second(bytes);
      if (world.rank() == 0) {
        std::ranges::fill(first, std::byte{1});
        std::ranges::fill(second, std::byte{2});
        world.batch({Send{first, 1, 0}, Send{second, 1, 1, "float8_e5m2"}}, {.type_name = "bool"}).get();
        return;
      }
      EXPECT_TRUE(fails([&] { world.recv(first, 0, 0).get(); }, mismatch, "of bool (as byte)"));
      EXPECT_TRUE(fails([&] { world.recv(second, 0, 1, {.type_name = "bool"}).get(); }, mismatch,
                        "of float8_e5m2 (as byte)"));
      world.batch({Recv{first, 0, 0, "bool"}, Recv{second, 0, 1, "float8_e5m2"}}).get();
      EXPECT_EQ(first.back(), std::byte{1});
      EXPECT_EQ(second.back(), std::byte{2});
    });
  }
}

TEST_P(Mismatch, WithTheNameOfAWindowsTypeIsRefusedByTheCall) {
  run(2, [](Communicator& world) {
    const CallOptions complex{.type_name = "complex64"};
    const Window<float> window = world.allocate<float>(2, complex).get();
    Channel channel = world.channel(window, 1 - world.rank()).get();
    std::vector<float> values{1, 2};
    const std::string complaint = "holds fp32, but the window holds complex64 (as fp32)";
    EXPECT_TRUE(fails([&] { channel.put(values, channel.remote()).get(); }, invalid_argument, complaint));
    EXPECT_TRUE(fails([&] { channel.get(values, channel.remote()).get(); }, invalid_argument, complaint));
    channel.put_and_signal(values, channel.remote(), 0, complex).get();
    channel.wait().get();
    EXPECT_EQ(window[1], 2);
  });
}

TROUPE_IN_ALL_MODES(Mismatch);

using LateRank = ModeTest;

TEST_P(LateRank, IsNamedByEveryRankOnceTheDeadlineHasPassed) {
  std::vector<Case> calls;
  std::vector<Communicator> sample = Communicator::in_process(1);
  for (int index = 0; index < kind_count; ++index) {
    const auto kind = static_cast<Kind>(index);
    for (const std::string& algorithm : algorithms_for(sample[0], kind)) {
      calls.push_back({.ranks = 4, .kind = kind, .count = 1000, .root = 2, .algorithm = algorithm});
    }
  }
  allow_many_descriptors();
  constexpr auto deadline = 1500ms;
  // The deadline applies to joining too, so join one job at a time to keep them from competing for the cores.
  std::vector<std::vector<Communicator>> jobs(calls.size());
  for (std::vector<Communicator>& job : jobs) job = Communicator::in_process(4, {.timeout = deadline});
  in_threads(static_cast<int>(calls.size()), [&](int index) {
    std::vector<Communicator>& ranks = jobs[index];
    const Clock::time_point start = Clock::now();
    on_each(ranks, [&](Communicator& world) {
      if (world.rank() == 2) return;
      CaseBuffers case_buffers(calls[index], world.rank());
      // Ranks 0 and 1 finish a scan, but rank 3 does not, so a barrier would rightly name that one too.
      const bool is_scan = calls[index].kind == Kind::scan || calls[index].kind == Kind::exclusive_scan;
      const auto call = [&] {
        case_buffers.start(world).get();
        int value = 0;
        (is_scan ? world.all_reduce(value, value, ReduceOp::sum) : world.barrier()).get();
      };
      EXPECT_TRUE(fails(call, timeout, "rank 2", std::vector{2})) << describe(calls[index]);
      EXPECT_GE(Clock::now() - start, deadline);
      EXPECT_LT(Clock::now() - start, deadline * 3);
    });
  });
}

TEST_P(LateRank, IsNamedByACloseThatWaitsForAnotherRank) {
  const auto body = [](Communicator& world) {
    std::vector<int> values(1);
    const auto gather = [&] {
      std::vector<int> all(3);
      world.gather(values, all, 0, {.timeout = hang_limit}).get();
      world.close();
    };
    EXPECT_TRUE(world.rank() == 2 || blames(gather, timeout, 2));
  };
  run(3, body, {.timeout = 700ms});
}

TEST_P(LateRank, IsWaitedForWhenTheCallHasALongerDeadline) {
  const auto body = [](Communicator& world) {
    std::vector<int> room(1);
    Future<Received> receive = world.recv(room, (world.rank() + 1) % 3);
    if (world.rank() == 1) std::this_thread::sleep_for(1300ms);
    std::vector<int> values{1};
    world.all_reduce(values, values, ReduceOp::sum, {.timeout = never}).get();
    world.send(values, (world.rank() + 2) % 3, 0, {.timeout = never}).get();
    receive.get();
    EXPECT_EQ(room[0], 3);
  };
  run(3, body, {.timeout = 1s});
}

TROUPE_IN_ALL_MODES(LateRank);

}  // namespace
}  // namespace troupe::test
