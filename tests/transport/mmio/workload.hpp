// The calls that each rank makes in a test of a whole job over MMIO, the transport through a device's mapped
// memory.
#pragma once

#include <numeric>

#include "tests/support/cases.hpp"
#include "tests/support/message_cases.hpp"

namespace troupe::test {

/// Runs `calls` random collectives, passes messages around a ring and at random, and runs more collectives on
/// each half of a split. All ranks must pass the same arguments. `max_bytes` roughly limits each buffer. It
/// checks every result, and closes `world` at the end.
inline void run_mixed_workload(Communicator& world, std::uint64_t seed, int calls, std::size_t max_bytes) {
  for (int i = 0; i < calls; ++i) EXPECT_TRUE(run_case(random_case(seed++, world, false, max_bytes), world));

  const int before = (world.rank() + world.size() - 1) % world.size();
  for (const std::size_t count : {std::size_t{0}, std::size_t{3}, max_bytes / sizeof(int)}) {
    std::vector<int> sent(count);
    std::vector<int> expected(count);
    std::vector<int> received(count);
    std::iota(sent.begin(), sent.end(), world.rank());
    std::iota(expected.begin(), expected.end(), before);
    Future<void> sending = world.send(sent, (world.rank() + 1) % world.size());
    EXPECT_EQ(world.recv(received, any_source).get().source, before);
    sending.get();
    EXPECT_TRUE(received == expected);
  }

  world.barrier().get();
  run_random_messages(world, seed, calls, max_bytes);

  Communicator half = world.split(world.rank() % 2, -world.rank()).get();
  for (int i = 0; i < calls / 4; ++i)
    EXPECT_TRUE(run_case(random_case(seed++, half, false, max_bytes), half));
  half.close();
  world.close();
}

}  // namespace troupe::test
