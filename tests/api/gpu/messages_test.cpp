// Sends and receives on GPU memory.
#include <numeric>
#include <thread>

#include "tests/api/gpu/support.hpp"

namespace troupe::test {
namespace {

// In ints: empty, eager, in fragments, a rendezvous in one slot, and two sizes of several segments.
constexpr std::array<std::size_t, 7> counts{0, 1, 999, 30'001, 1U << 20, (1U << 20) + 1, 3'000'017};
constexpr std::size_t room = counts.back() + 100;

std::vector<int> numbered(std::size_t count, int first, std::size_t padded_to = 0) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  values.resize(std::max(count, padded_to), -1);
  return values;
}

void fill(const GpuArray<int>& array, const std::vector<int>& values) {
  std::ranges::copy(values, array.host().begin());
  array.upload();
}

// A process's first call waits until the GPU is idle, so it must come before a stream is held.
void load_kernel(Communicator& world, const Stream& stream) { world.barrier(stream.options()).get(); }

class GpuMessages : public PlacementTest {};

TEST_P(GpuMessages, GoBetweenAnyTwoKindsOfMemoryAndLeaveTheRestOfTheBuffer) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> array(stream, room);
    int tag = 0;
    for (const std::size_t count : counts) {
      for (const auto& [from_gpu, to_gpu] : {std::pair{true, true}, {true, false}, {false, true}}) {
        std::vector<int> values = numbered(world.rank() == 0 ? count : 0, ++tag, room);
        fill(array, values);
        if (world.rank() == 0) {
          (from_gpu ? world.send(on_gpu(array.gpu(), count), 1, tag, stream.options())
                    : world.send({values.data(), count}, 1, tag))
              .get();
          stream.synchronize();
          continue;
        }
        Future<Received> future = to_gpu ? world.recv(array.buffer(), any_source, tag, stream.options())
                                         : world.recv(values, 0, tag);
        const std::vector<int> on_stream = array.read();
        EXPECT_EQ(future.get().count, count);
        EXPECT_TRUE((to_gpu ? on_stream : values) == numbered(count, tag, room))
            << count << " of tag " << tag;
      }
    }
  });
}

TEST_P(GpuMessages, AreTruncatedInAnySegment) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> array(stream, room);
    CallOptions options = stream.options();
    options.truncate = true;
    for (const auto& [count, kept] :
         {std::pair<std::size_t, std::size_t>{999, 5}, {counts.back(), 5}, {counts.back(), counts[5]}}) {
      fill(array, numbered(world.rank() == 0 ? count : 0, 0, room));
      if (world.rank() == 0) {
        world.send(on_gpu(array.gpu(), count), 1, 0, options).get();
        stream.synchronize();
        continue;
      }
      const Received got = world.recv(on_gpu(array.gpu(), kept), 0, 0, options).get();
      EXPECT_EQ(std::pair(got.count, got.truncated), std::pair(kept, true));
      EXPECT_TRUE(array.read() == numbered(kept, 0, room)) << kept << " of " << count;
    }
  });
}

TEST_P(GpuMessages, WaitForTheEarlierWorkOfBothStreams) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> array(stream, room);
    load_kernel(world, stream);
    for (const std::size_t count : counts) {
      for (const int late : {0, 1}) {
        stream.hold(world, world.rank() == late);
        fill(array, numbered(world.rank() == 0 ? count : 0, late, room));
        Future<void> future = world.rank() == 0
                                  ? world.send(on_gpu(array.gpu(), count), 1, 0, stream.options())
                                  : when_all(world.recv(array.buffer(), 0, 0, stream.options()));
        if (world.rank() == late) {
          EXPECT_FALSE(future.wait_for(20ms));
        }
        stream.release();
        EXPECT_TRUE(array.read() == numbered(count, late, room)) << count;
        future.get();
      }
    }
  });
}

TEST_P(GpuMessages, UpToFourMibMayBeSentByBothRanksBeforeEitherReceives) {
  run(2, [](Communicator& world, Stream& stream) {
    constexpr std::size_t count = 1U << 20;
    const int peer = 1 - world.rank();
    const GpuArray<int> array(stream, count);
    fill(array, numbered(count, world.rank()));
    Future<void> sent = world.send(array.buffer(), peer, 0, stream.options());
    Future<Received> received = world.recv(array.buffer(), peer, 0, stream.options());
    EXPECT_TRUE(array.read() == numbered(count, peer));
    when_all(std::move(sent), std::move(received)).get();
  });
}

TEST_P(GpuMessages, ASmallSendFinishesBeforeItIsReceived) {
  run(2, [](Communicator& world, Stream& stream) {
    const int peer = 1 - world.rank();
    const GpuArray<int> array(stream, 100);
    fill(array, numbered(100, world.rank()));
    world.send(array.buffer(), peer, 0, stream.options()).get();
    world.recv(array.buffer(), peer, 0, stream.options()).get();
    EXPECT_EQ(array.read(), numbered(100, peer));
  });
}

TEST_P(GpuMessages, InABatchDoNotWaitForEachOther) {
  run(3, [](Communicator& world, Stream& stream) {
    const std::size_t total = std::reduce(counts.begin(), counts.end());
    const int next = (world.rank() + 1) % 3;
    const int previous = (world.rank() + 2) % 3;
    const GpuArray<int> in(stream, total);
    const GpuArray<int> out(stream, total);
    std::vector<Transfer> transfers;
    std::size_t first = 0;
    for (const std::size_t count : counts) {
      transfers.emplace_back(Recv{on_gpu(out.gpu() + first, count), previous});
      transfers.emplace_back(Send{on_gpu(in.gpu() + first, count), next});
      first += count;
    }
    auto prepared = world.prepare().batch(transfers, stream.options());
    for (int round = 0; round < 3; ++round) {
      fill(in, numbered(total, 10 * round + world.rank()));
      auto future = prepared.start();
      EXPECT_TRUE(out.read() == numbered(total, 10 * round + previous));
      EXPECT_EQ(future.get().back().count, counts.back());
    }
  });
}

TEST_P(GpuMessages, ABatchMayBeLongerThanTheDriversQueue) {
  run(2, [](Communicator& world, Stream& stream) {
    constexpr std::size_t count = 500;
    const GpuArray<int> array(stream, count);
    fill(array, numbered(world.rank() == 0 ? count : 0, 0, count));
    std::vector<Transfer> transfers;
    for (std::size_t i = 0; i < count; ++i) {
      const Buffer item = on_gpu(array.gpu() + i, 1);
      transfers.push_back(world.rank() == 0 ? Transfer(Send{item, 1}) : Recv{item, 0});
    }
    world.batch(transfers, stream.options()).get();
    EXPECT_TRUE(array.read() == numbered(count, 0));
  });
}

TEST_P(GpuMessages, AMessageDoesNotWaitForEverForTheReceiversStream) {
  const auto body = [](Communicator& world, Stream& stream) {
    load_kernel(world, stream);
    const int value = 3;
    stream.hold(world, world.rank() == 1);
    if (world.rank() == 0) return world.send(value, 1).get();
    const GpuArray<int> array(stream, 1);
    EXPECT_TRUE(fails([&] { world.recv(array.buffer(), 0, 0, stream.options()).get(); }, ErrorCode::timeout,
                      "the CUDA stream of rank 1 has not reached the call", std::vector{1}));
    stream.release();
  };
  run(2, body, {.timeout = runs_slowly() ? 10s : 2s});
}

TEST_P(GpuMessages, KeepTheirOrderWithMessagesFromHostMemory) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> first(stream, 1, 7);
    load_kernel(world, stream);
    int value = 8;
    stream.hold(world, world.rank() == 0);
    if (world.rank() == 0) {
      first.upload();
      Future<void> from_gpu = world.send(first.buffer(), 1, 0, stream.options());
      Future<void> both = when_all(std::move(from_gpu), world.send(value, 1));
      EXPECT_FALSE(both.wait_for(20ms));
      stream.release();
      both.get();
    } else {
      for (const int expected : {7, 8}) {
        world.recv(value, 0).get();
        EXPECT_EQ(value, expected);
      }
    }
  });
}

TEST_P(GpuMessages, MayBeStridedAndProbed) {
  run(2, [](Communicator& world, Stream& stream) {
    constexpr std::size_t count = 1'300'000;
    const GpuArray<int> array(stream, 2 * count);
    fill(array, numbered(world.rank() == 0 ? 2 * count : 0, 0, 2 * count));
    if (world.rank() == 0) {
      world.send(on_gpu(strided(array.gpu(), count, 2)), 1, 0, stream.options()).get();
    } else {
      world
          .recv(on_gpu(strided(array.gpu() + 2 * count - 1, count, -2)), world.matched_probe(0).get(),
                stream.options())
          .get();
      std::vector<int> expected(2 * count, -1);
      for (std::size_t i = 0; i < count; ++i) expected[2 * count - 1 - 2 * i] = static_cast<int>(2 * i);
      EXPECT_TRUE(array.read() == expected);
    }
  });
}

TEST_P(GpuMessages, AReceiveThatFailsReleasesTheStreamAndLeavesItsBuffer) {
  run(2, [](Communicator& world, Stream& stream) {
    const GpuArray<int> array(stream, 4, -1);
    array.upload();
    const int peer = 1 - world.rank();
    const std::vector<int> five(5);
    world.send(five, peer, 3).get();
    // A receive from another thread would block until it has matched.
    Future<Received> cancelled =
        world.recv(array.buffer(), GetParam().are_threads ? world.rank() : peer, 1, stream.options());
    cancelled.cancel();
    Future<Received> late = world.recv(array.buffer(), peer, 2, {.timeout = 50ms, .stream = stream.handle()});
    Future<Received> too_small = world.recv(array.buffer(), peer, 3, stream.options());
    EXPECT_EQ(array.read(), std::vector<int>(4, -1));
    EXPECT_TRUE(fails([&] { cancelled.get(); }, ErrorCode::cancelled));
    EXPECT_TRUE(blames([&] { late.get(); }, ErrorCode::timeout, peer));
    EXPECT_TRUE(blames([&] { too_small.get(); }, ErrorCode::mismatch, peer));
    // The peer's receive must time out before this rank leaves.
    world.barrier().get();
  });
}

TROUPE_IN_ALL_PLACEMENTS(GpuMessages);

TEST_F(GpuTest, PinnedMemoryOfMessagesIsFreedWithTheCommunicator) {
  if (runs_slowly()) GTEST_SKIP() << "a sanitizer keeps freed memory";
  Process process([] {
    constexpr std::size_t bytes = 128U << 20;
    const Stream stream;
    const GpuArray<std::byte> array(stream, bytes);
    std::vector<std::byte> received(bytes);
    array.upload();
    std::vector<Communicator> ranks = Communicator::in_process(2);
    when_all(ranks[0].send(array.buffer(), 1, 0, stream.options()), ranks[1].recv(received, 0)).get();
    stream.synchronize();
    const std::size_t before = proc_field_bytes("/proc/self/status", "VmRSS:");
    ranks.clear();
    EXPECT_LT(proc_field_bytes("/proc/self/status", "VmRSS:"), before - bytes * 9 / 10);
  });
  EXPECT_TRUE(process.passed());
}

// One stream is the worst that the driver's mapping of streams to hardware queues can come to.
TEST_F(GpuTest, ThreadsThatShareOneStreamMayCallRecvBeforeSend) {
  Process process([] {
    const Stream shared;
    std::vector<Communicator> ranks = Communicator::in_process(2, {.timeout = 5s});
    on_each(ranks, [&](Communicator& world) {
      for (const std::size_t count : counts) {
        const GpuArray<int> array(shared, count);
        if (world.rank() == 0) {
          std::this_thread::sleep_for(10ms);
          fill(array, numbered(count, 5));
          world.send(array.buffer(), 1, 0, shared.options()).get();
        } else {
          Future<Received> future = world.recv(array.buffer(), any_source, 0, shared.options());
          EXPECT_TRUE(array.read() == numbered(count, 5));
          EXPECT_EQ(future.get().count, count);
        }
      }
    });
  });
  EXPECT_TRUE(process.passed());
}

}  // namespace
}  // namespace troupe::test
