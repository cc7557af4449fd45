// Calls on GPU memory that fail, or are refused. Every failure must release the stream.
#include <thread>

#include "tests/api/gpu/support.hpp"

namespace troupe::test {
namespace {

Future<void> sum(Communicator& group, const GpuArray<int>& values, const Stream& stream,
                 std::optional<Seconds> timeout = {}) {
  return group.all_reduce(values.buffer(), values.buffer(), ReduceOp::sum,
                          {.timeout = timeout, .stream = stream.handle()});
}

class GpuFailures : public PlacementTest {};

TEST_P(GpuFailures, ATimeoutNamesTheRankWhoseStreamIsLate) {
  run(3, [](Communicator& world, Stream& stream) {
    const GpuArray<int> values(stream, 1000);
    expect_working_on_gpu(world, stream, values);
    stream.hold(world, world.rank() == 2);
    Future<void> future = sum(world, values, stream, world.rank() == 2 ? hang_limit : 1s);
    if (world.rank() != 2) stream.synchronize();
    EXPECT_TRUE(
        fails([&] { future.get(); }, ErrorCode::timeout, "is waiting for its CUDA stream", std::vector{2}));
    stream.release();
  });
}

TEST_P(GpuFailures, ARankNamesItsOwnStreamAndLeavesItsBufferAlone) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> values(stream, 1000);
    expect_working_on_gpu(world, stream, values);
    stream.hold(world, world.rank() == 0);
    Future<void> future = sum(world, values, stream, world.rank() == 0 ? 200ms : hang_limit);
    EXPECT_TRUE(fails([&] { future.get(); }, ErrorCode::timeout,
                      "the CUDA stream of rank 0 has not reached the call", std::vector{0}));
    stream.release();
    EXPECT_EQ(values.read(), std::vector<int>(1000, 3));
  });
}

TEST_P(GpuFailures, ATimeoutNamesTheRankThatHasNotMadeTheCall) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> values(stream, 1000);
    expect_working_on_gpu(world, stream, values);
    int never_sent = 0;
    Future<void> future =
        world.rank() == 0 ? sum(world, values, stream, 1s) : when_all(world.recv(never_sent, 0));
    stream.synchronize();
    EXPECT_TRUE(fails([&] { future.get(); }, ErrorCode::timeout, "rank 1 has not entered all_reduce",
                      std::vector{1}));
  });
}

// Each rank reuses its buffer as soon as its call has failed, while its peers may be at any point of theirs.
TEST_P(GpuFailures, AnAbortAtAnyMomentLeavesNoKernelInAReusedBuffer) {
  run(3, [](Communicator& world, Stream& stream) {
    for (int round = 0; round < scaled(10); ++round) {
      Communicator group = world.split(0, 0).get();
      const GpuArray<int> values(stream, 1'000'000);
      expect_working_on_gpu(group, stream, values);
      world.barrier().get();
      const auto repeat = [&] {
        for (int call = 0;; ++call) {
          Future<void> future = sum(group, values, stream);
          if (group.rank() == 1 && call == 2) {
            std::this_thread::sleep_for(round * round * 20us);
            group.abort();
          }
          future.get();
        }
      };
      std::ranges::fill(values.host(), -1);
      EXPECT_TRUE(blames(repeat, ErrorCode::aborted, 1));
      values.upload();
      stream.synchronize();
      world.barrier().get();
      EXPECT_TRUE(values.read() == std::vector<int>(1'000'000, -1));
    }
  });
}

TEST_P(GpuFailures, AFirstCallThatTimesOutSaysThatItWasSettingUp) {
  run(2, [](Communicator& world, Stream& stream) {
    int never_sent = 0;
    Future<void> future = world.rank() == 0 ? world.barrier({.timeout = 300ms, .stream = stream.handle()})
                                            : when_all(world.recv(never_sent, 0));
    EXPECT_TRUE(fails([&] { future.get(); }, ErrorCode::timeout, "gpu_setup timed out", std::vector{1}));
  });
}

TEST_P(GpuFailures, RanksMustAgreeOnTheMemory) {
  for (const bool is_first_call : {true, false}) {
    run(2, [&](Communicator& world, Stream& stream) {
      const GpuArray<int> values(stream, 10);
      if (!is_first_call) expect_working_on_gpu(world, stream, values);
      Future<void> future = world.rank() == 0 ? sum(world, values, stream)
                                              : world.all_reduce(values.host(), values.host(), ReduceOp::sum);
      EXPECT_TRUE(
          fails([&] { future.get(); }, ErrorCode::mismatch, "rank 0 has GPU memory, rank 1 has host memory"));
    });
  }
}

// Rank 0 finds the mismatch as it begins the second call, with the third behind it.
TEST_P(GpuFailures, AMismatchOnHostMemoryFailsTheGpuCallBehindIt) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> values(stream, 10);
    expect_working_on_gpu(world, stream, values);
    std::vector<int> host(1 + world.rank());
    stream.hold(world, world.rank() == 0);
    Future<void> first = world.broadcast(values.buffer(), 1, stream.options());
    Future<void> second = world.all_reduce(host, host, ReduceOp::sum);
    Future<void> third = sum(world, values, stream);
    std::this_thread::sleep_for(50ms);
    stream.release();
    EXPECT_TRUE(fails([&] { third.get(); }, ErrorCode::mismatch, "rank 0 has 1, rank 1 has 2"));
  });
}

TEST_P(GpuFailures, RanksMustAgreeOnCounts) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> values(stream, 10 + world.rank());
    EXPECT_TRUE(fails([&] { sum(world, values, stream).get(); }, ErrorCode::mismatch,
                      "rank 0 has 10, rank 1 has 11"));
  });
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> in(stream, 10);
    const GpuArray<int> out(stream, 10);
    const Partition received{5, world.rank() == 0 ? 4U : 5U};
    const auto exchange = [&] {
      world.all_to_allv(in.buffer(), {5, 5}, out.buffer(), received, stream.options()).get();
      world.barrier().get();
    };
    EXPECT_TRUE(fails(exchange, ErrorCode::mismatch, "rank 0 has 4, rank 1 has 5"));
  });
}

TEST_P(GpuFailures, BadArgumentsAreRefusedAtOnce) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> values(stream, 2048);
    std::vector<int> host(2048);
    const auto is_refused = [&](const ConstBuffer& in, const Buffer& out, const std::string& words) {
      return fails([&] { world.all_reduce(in, out, ReduceOp::sum, stream.options()).get(); },
                   ErrorCode::invalid_argument, words);
    };
    EXPECT_TRUE(is_refused(host, values.buffer(), "in is not in the memory of the stream's GPU"));
    EXPECT_TRUE(is_refused(values.buffer(), on_gpu(host.data(), 2048), "out is not in the memory"));
    const Buffer huge = on_gpu(values.gpu(), std::size_t{1} << 40);
    EXPECT_TRUE(is_refused(huge, huge, "in ends outside the GPU's memory"));
    const Buffer unaligned = on_gpu(Buffer(values.gpu(), item_type_of<int>, std::array{Axis{10, 6}}));
    EXPECT_TRUE(is_refused(unaligned, unaligned, "in is not aligned"));
    const std::vector<Axis> nine_axes(9, Axis{2, 12});
    EXPECT_TRUE(is_refused(on_gpu(Buffer(values.gpu(), item_type_of<int>, nine_axes)),
                           on_gpu(values.gpu() + 1024, 512), "in has 9 strides, but the limit is 8"));
    EXPECT_TRUE(
        fails([&] { (void)world.all_reduce_in_tiles(values.buffer(), values.buffer(), ReduceOp::sum, 8); },
              ErrorCode::invalid_argument, "a call in tiles needs host memory"));
    EXPECT_TRUE(fails([&] { world.probe(0, 0, stream.options()).get(); }, ErrorCode::invalid_argument,
                      "only collectives, sends and receives"));
    constexpr int relaxed_capture = 2;
    void* graph = nullptr;
    cuda("cuStreamBeginCapture_v2", stream.handle(), relaxed_capture);
    EXPECT_TRUE(is_refused(values.buffer(), values.buffer(), "cannot be captured in a CUDA graph"));
    cuda("cuStreamEndCapture", stream.handle(), &graph);
    expect_working_on_gpu(world, stream, values);
  });
}

TROUPE_IN_ALL_PLACEMENTS(GpuFailures);

TEST_F(GpuTest, SurvivorsOfAKilledRankAreReleasedAndGoOn) {
  const auto calls = make_shared_with_children<std::atomic<int>>();
  std::vector<Process> processes = start_job(3, [&](Communicator& world) {
    const Stream stream;
    const GpuArray<int> values(stream, 3'000'000);
    const auto repeat = [&] {
      for (; true; ++*calls) {
        Future<void> future = sum(world, values, stream);
        stream.synchronize();
        future.get();
      }
    };
    EXPECT_TRUE(blames(repeat, ErrorCode::peer_lost, 2));
    Communicator survivors = world.shrink().get();
    world = {};
    expect_working_on_gpu(survivors, stream, values);
  });
  ASSERT_TRUE(eventually([&] { return *calls > 10; }));
  processes.back().kill();
  processes.pop_back();
  expect_all_passed(processes);
}

TEST_F(GpuTest, ACommunicatorMayOutliveItsCudaContext) {
  if (is_simulated()) GTEST_SKIP() << "the simulated driver has one context, which lasts";
  std::vector<Process> processes = start_job(2, [](Communicator& world) {
    for (int context = 0; context < 2; ++context) {
      Communicator group = world.split(0, 0).get();
      const Stream stream;
      expect_working_on_gpu(group, stream, GpuArray<int>(stream, 1000));
      group.close();
      cuda("cuDevicePrimaryCtxReset_v2", 0);
    }
  });
  expect_all_passed(processes);
}

TEST(WithoutAGpu, ACallOnGpuMemorySaysWhatIsMissing) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "this machine has a driver";
  Communicator world = std::move(Communicator::in_process(1).front());
  int value = 0;
  EXPECT_TRUE(fails([&] { world.broadcast(on_gpu(&value, 1), 0).get(); }, ErrorCode::system,
                    "needs NVIDIA's driver"));
  expect_working(world);
}

}  // namespace
}  // namespace troupe::test
