// Collectives on GPU memory: their results on each path, and their order on the stream.
#include <random>
#include <thread>

#include "tests/api/gpu/support.hpp"
#include "tests/support/files.hpp"
#include "tests/support/reference.hpp"

namespace troupe::test {
namespace {

constexpr std::size_t mib = 1U << 20;

class GpuCollectives : public PlacementTest {
 protected:
  /// Pass --gtest_random_seed to try other cases.
  static std::uint64_t first_seed(int ranks) {
    const int placement = (GetParam().has_two_hosts ? 3
                           : GetParam().are_threads ? 2
                                                    : 0) +
                          (GetParam().transport[0] == 't' ? 1 : 0);
    return ((GTEST_FLAG_GET(random_seed) * std::uint64_t{5} + placement) * 100 + ranks) * 10'000;
  }

  static void run_random_cases(int ranks, bool strict, int count) {
    const std::uint64_t seed = first_seed(ranks) + (strict ? 5000 : 0);
    const auto body = [&](Communicator& world, Stream& stream) {
      const GpuArray<std::byte> arena(stream, 32 * mib);
      for (int i = 0; i < scaled(is_simulated() ? count : 4 * count); ++i) {
        Case call = random_case(seed + i, world, strict, is_simulated() ? mib / 2 : 3 * mib);
        // A call that names an algorithm is always staged.
        if (i % 3 != 0) call.algorithm.clear();
        EXPECT_TRUE(run_gpu_case(call, world, stream, arena));
      }
      world.close();
    };
    run(ranks, body, {.strict = strict});
  }
};

TEST_P(GpuCollectives, RandomCallsMatchTheReference) {
  for (int ranks = 1; ranks <= 4; ++ranks) run_random_cases(ranks, false, ranks % 2 == 0 ? 100 : 30);
}

TEST_P(GpuCollectives, RandomCallsInStrictModeMatchTheReference) {
  for (const int ranks : {2, 4}) run_random_cases(ranks, true, 40);
}

// Between processes, a segment has 32 MiB of all blocks together. Otherwise it has up to 8 MiB.
TEST_P(GpuCollectives, EachTakesBuffersOfSeveralSegments) {
  const bool is_mapped = !GetParam().are_threads && GetParam().transport[0] == 's';
  const std::size_t bytes = is_simulated() ? (is_mapped ? 33 : 17) * mib : 70 * mib;
  const int ranks = is_simulated() ? 2 : 3;
  run(ranks, [&](Communicator& world, Stream& stream) {
    const GpuArray<std::byte> arena(stream, 2 * bytes + mib);
    for (int index = 1; index < kind_count; ++index) {
      const auto kind = static_cast<Kind>(index);
      const bool has_parts = kind > Kind::reduce && kind != Kind::scan && kind != Kind::exclusive_scan;
      const Case call{.seed = first_seed(ranks) + 100 + index,
                      .ranks = ranks,
                      .kind = kind,
                      .type = DataType::int64,
                      .count = bytes / 8 / (has_parts ? ranks : 1) + 1,
                      .root = 1,
                      .in_place = index % 2 == 0};
      if (index % scaled(10) != 0 && runs_slowly()) continue;
      EXPECT_TRUE(run_gpu_case(call, world, stream, arena));
    }
  });
}

TEST_P(GpuCollectives, EveryAlgorithmOfAllReduceRunsInSegments) {
  run(3, [](Communicator& world, Stream& stream) {
    constexpr std::size_t count = 17 * mib / sizeof(int) + 3;
    const GpuArray<int> values(stream, count);
    std::vector<int> sums(count);
    for (std::size_t i = 0; i < count; ++i) sums[i] = 3 * static_cast<int>(i) + 3;
    for (const std::string& algorithm : algorithms_for(world, Kind::all_reduce)) {
      std::iota(values.host().begin(), values.host().end(), world.rank());
      values.upload();
      const Future<void> future = world.all_reduce(values.buffer(), values.buffer(), ReduceOp::sum,
                                                   {.algorithm = algorithm, .stream = stream.handle()});
      EXPECT_TRUE(values.read() == sums) << algorithm;
    }
  });
}

// Only the first rank's parts are large, so the ranks have different numbers of segments.
TEST_P(GpuCollectives, RanksWithLittleDataWaitForThoseWithMuch) {
  run(3, [](Communicator& world, Stream& stream) {
    const std::size_t large = 23 * mib;
    const auto counts_of = [&](bool sending) {
      std::vector<std::size_t> counts(3, 5);
      if (world.rank() == (sending ? 0 : 1)) counts[sending ? 1 : 0] = large;
      return counts;
    };
    const GpuArray<std::uint8_t> in(stream, large + 10, world.rank() + 1);
    const GpuArray<std::uint8_t> out(stream, large + 10);
    in.upload();
    out.upload();
    world.all_to_allv(in.buffer(), counts_of(true), out.buffer(), counts_of(false), stream.options()).get();
    std::vector<std::uint8_t> expected;
    for (int rank = 0; rank < 3; ++rank) expected.insert(expected.end(), counts_of(false)[rank], rank + 1);
    expected.resize(large + 10);
    EXPECT_TRUE(out.read() == expected);
  });
}

// Random bits include NaNs, infinities, zeros of both signs and denormals. A third of the bytes are chosen to
// make those common in the wide types too.
TEST_P(GpuCollectives, EveryOperatorGivesTheBitsThatItGivesOnTheCpu) {
  const auto body = [](Communicator& world, Stream& stream) {
    constexpr std::size_t bytes = 40'008;
    constexpr std::array<std::uint8_t, 6> extremes{0x00, 0x00, 0x80, 0x7f, 0xff, 0xf0};
    const GpuArray<std::uint8_t> values(stream, bytes);
    std::mt19937 random(world.rank());
    for (int type_index = 0; type_index <= static_cast<int>(DataType::fp64); ++type_index) {
      for (int op_index = 0; op_index <= static_cast<int>(ReduceOp::logical_xor); ++op_index) {
        const auto type = static_cast<DataType>(type_index);
        const auto op = static_cast<ReduceOp>(op_index);
        if (!reference::applies(type, op)) continue;
        std::vector<std::uint8_t> on_cpu(bytes);
        for (std::size_t i = 0; i < bytes; ++i) on_cpu[i] = i < bytes / 3 ? extremes[random() % 6] : random();
        std::ranges::copy(on_cpu, values.host().begin());
        values.upload();
        const Buffer gpu(values.gpu(), bytes / size_of(type), type, MemorySpace::cuda);
        const Buffer cpu(on_cpu.data(), bytes / size_of(type), type);
        when_all(world.all_reduce(cpu, cpu, op), world.all_reduce(gpu, gpu, op, stream.options())).get();
        EXPECT_TRUE(values.read() == on_cpu) << name_of(op) << " of " << name_of(type);
      }
    }
  };
  for (const int ranks : {2, 3}) run(ranks, body, {.strict = true});
}

TEST_P(GpuCollectives, CallsTakeTheirTurnOnTheStreamWhileTheHostGoesOn) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> values(stream, 100'000);
    expect_working_on_gpu(world, stream, values);
    std::ranges::fill(values.host(), 1);
    stream.hold(world);
    values.upload();
    std::vector<Future<void>> futures;
    futures.reserve(10);
    for (int i = 0; i < 10; ++i)
      futures.push_back(world.all_reduce(values.buffer(), values.buffer(), ReduceOp::sum, stream.options()));
    values.download();
    EXPECT_FALSE(futures.front().wait_for(50ms));
    stream.release();
    stream.synchronize();
    EXPECT_EQ(std::ranges::count(values.host(), 1024), 100'000);
    when_all(std::move(futures)).get();
  });
}

TEST_P(GpuCollectives, ABarrierHoldsTheStreamUntilEveryStreamHasReachedIt) {
  run(2, [](Communicator& world, Stream& stream) {
    Communicator host = world.split(0, 0).get();
    world.barrier(stream.options()).get();
    stream.hold(world, world.rank() == 1);
    Future<void> future = world.barrier(stream.options());
    EXPECT_FALSE(future.wait_for(50ms));
    EXPECT_FALSE(stream.is_idle());
    host.barrier().get();
    stream.release();
    stream.synchronize();
    future.get();
  });
}

// Freeing waits for all streams, and blocks the driver meanwhile.
TEST_P(GpuCollectives, ARankMayFreeMemoryWhileAnotherIsMakingACall) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> values(stream, 1000);
    for (int round = 0; round < 6; ++round) {
      if (round % 2 == world.rank()) {
        std::this_thread::sleep_for(10ms);
        const GpuArray<int> freed(stream, 1);
      }
      expect_working_on_gpu(world, stream, values);
    }
  });
}

// A continuation's thread has no current CUDA context.
TEST_P(GpuCollectives, AContinuationMayMakeTheCall) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> values(stream, 1000, 1);
    values.upload();
    const auto sum = [&] {
      return world.all_reduce(values.buffer(), values.buffer(), ReduceOp::sum, stream.options());
    };
    world.barrier().then(sum).then(sum).get();
    EXPECT_EQ(values.read(), std::vector<int>(1000, 4));
  });
}

TEST_P(GpuCollectives, CommunicatorsComeAndGoAndShareAStream) {
  run(4, [](Communicator& world, Stream& stream) {
    const GpuArray<int> values(stream, 1000);
    for (int round = 0; round < 3; ++round) {
      Communicator half = world.split(world.rank() % 2, 0).get();
      expect_working_on_gpu(half, stream, values);
      expect_working_on_gpu(world, stream, values);
      expect_working(world);
    }
  });
}

TROUPE_IN_ALL_PLACEMENTS(GpuCollectives);

TEST_F(GpuTest, TwoProcessesOfTwoThreadsShareTheirMemory) {
  const auto address = make_shared_with_children<std::array<char, 4096>>();
  const auto is_posted = make_shared_with_children<std::atomic<bool>>();
  std::vector<Process> processes;
  for (const int first : {0, 2}) {
    processes.emplace_back([&] {
      if (first == 0) {
        RootInfo::create("127.0.0.1").text().copy(address->data(), address->size() - 1);
        *is_posted = true;
      }
      ASSERT_TRUE(eventually([&] { return is_posted->load(); }));
      const RootInfo root = RootInfo::from_text(address->data());
      const Stream stream;
      in_threads(2, [&](int thread) {
        Communicator world = Communicator::from_root_info(root, first + thread, 4, {.timeout = hang_limit});
        const GpuArray<std::byte> arena(stream, 96 * mib);
        for (const Kind kind : {Kind::all_reduce, Kind::all_to_allv, Kind::gatherv, Kind::scatterv})
          EXPECT_TRUE(run_gpu_case({.seed = 2, .ranks = 4, .kind = kind, .count = 9 * mib / 4}, world, stream,
                                   arena));
        world.close();
      });
    });
  }
  expect_all_passed(processes);
}

// The hosts differ in size, so that the hierarchies have more blocks than ranks.
TEST_F(GpuTest, HierarchiesRunInSegments) {
  const Folder folder;
  const std::string table = folder.write("table.json", rank_table_text({0, 0, 0, 1}));
  const ScopedVariable root("TROUPE_ROOT", unique_root());
  std::vector<Process> processes;
  processes.reserve(4);
  for (int rank = 0; rank < 4; ++rank) {
    processes.emplace_back([&] {
      Communicator world = Communicator::from_rank_table(table, rank, {.timeout = hang_limit});
      const Stream stream;
      const GpuArray<std::byte> arena(stream, 20 * mib);
      for (const char* algorithm : {"", "sequence(ring,ring)", "parallel(ring,nhr)"}) {
        for (const Kind kind : {Kind::all_reduce, Kind::all_gather, Kind::reduce_scatter}) {
          const std::size_t count = scaled(9 * mib / 8) / (kind == Kind::all_reduce ? 1 : 4) + 1;
          const Case call{
              .ranks = 4, .kind = kind, .type = DataType::int64, .count = count, .algorithm = algorithm};
          EXPECT_TRUE(run_gpu_case(call, world, stream, arena));
        }
      }
      world.close();
    });
  }
  expect_all_passed(processes);
}

TEST_F(GpuTest, ACallWithNoStreamUsesTheDefaultOne) {
  const auto sum_on_default_stream = [](Communicator& world) {
    const Stream stream;
    const GpuArray<int> values(stream, 10, 1);
    values.upload();
    stream.synchronize();
    const Future<void> future = world.all_reduce(values.buffer(), values.buffer(), ReduceOp::sum);
    cuda("cuStreamSynchronize", CudaStream{});
    EXPECT_EQ(values.read(), std::vector<int>(10, 2));
  };
  std::vector<Process> processes = start_job(2, sum_on_default_stream);
  processes.emplace_back([&] {
    std::vector<Communicator> ranks = Communicator::in_process(2);
    on_each(ranks, sum_on_default_stream);
  });
  expect_all_passed(processes);
}

// One stream is the worst that the driver's mapping of streams to hardware queues can come to.
TEST_F(GpuTest, ThreadsMayShareOneStream) {
  Process process([] {
    const Stream shared;
    std::vector<Communicator> ranks = Communicator::in_process(3, {.timeout = hang_limit});
    on_each(ranks, [&](Communicator& world) {
      const GpuArray<std::byte> arena(shared, 48 * mib);
      for (int seed = 0; seed < scaled(60); ++seed) {
        Case call = random_case(seed, world, false, mib / 2);
        if (seed % 2 == 0) call.algorithm.clear();
        EXPECT_TRUE(run_gpu_case(call, world, shared, arena));
      }
      for (const Kind kind : {Kind::all_reduce, Kind::all_to_allv, Kind::gatherv}) {
        const Case call{
            .seed = 1, .ranks = 3, .kind = kind, .count = 7 * mib / 4, .algorithm = "mesh_one_shot"};
        EXPECT_TRUE(run_gpu_case(call, world, shared, arena));
      }
    });
  });
  EXPECT_TRUE(process.passed());
}

// The kernel takes up to 16 ranks, and the driver has 8 hardware queues.
TEST_F(GpuTest, ManyThreadsMayShareAGpu) {
  Process process([] {
    for (const int size : {16, 17}) {
      std::vector<Communicator> ranks = Communicator::in_process(size, {.timeout = hang_limit});
      on_each(ranks, [](Communicator& world) {
        const Stream stream;
        expect_working_on_gpu(world, stream, GpuArray<int>(stream, 100'000));
      });
    }
  });
  EXPECT_TRUE(process.passed());
}

TEST_F(GpuTest, AllRanksStageIfOneCannotMapItsPeersMemory) {
  if (!is_simulated()) GTEST_SKIP() << "only the simulated driver can be told to refuse";
  std::vector<Process> processes = start_job(3, [](Communicator& world) {
    if (world.rank() == 1) setenv("TEST_REFUSE_IPC", "1", 1);
    const Stream stream;
    expect_working_on_gpu(world, stream, GpuArray<int>(stream, 100'000));
  });
  expect_all_passed(processes);
}

}  // namespace
}  // namespace troupe::test
