// A property test of point-to-point messages, which runs on every transport.
#pragma once

#include <cstddef>
#include <cstdint>
#include <troupe/troupe.hpp>

namespace troupe::test {

/// Sends `messages` random messages between the ranks, and receives them in random ways: with wildcards,
/// probes, strided buffers, batches and prepared calls. Checks their contents and their order against a
/// model. All ranks must pass the same arguments. No message has more than `max_bytes`.
void run_random_messages(Communicator& world, std::uint64_t seed, int messages, std::size_t max_bytes);

}  // namespace troupe::test
