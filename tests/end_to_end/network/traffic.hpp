// Calls that move a chosen amount of data, and check every byte of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "tests/support/ranks.hpp"

namespace troupe::test {

inline constexpr std::size_t mib = 1U << 20;

/// The values `first`, `first + step` and so on, so that a piece that is lost, repeated or moved shows.
std::vector<std::int64_t> sequence(std::size_t bytes, std::int64_t first, std::int64_t step = 1);

void expect_right_sum(Communicator& group, std::size_t bytes);
/// Each rank sends to the next one.
void expect_right_messages(Communicator& group, std::size_t bytes);

/// Repeats both until `is_done` is true at every rank.
void keep_busy(Communicator& group, std::size_t bytes, const std::function<bool()>& is_done);

}  // namespace troupe::test
