// The timing method that compare.py applies to Troupe and to every MPI library. Before each call the input is
// rewritten, as it would be in an application, and the ranks meet at a barrier. The result is the slowest
// rank's median time. Elements are floats, and a size is that of the call's largest buffer.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

using Floats = std::span<float>;

/// The library under test, as a set of blocking functions. mpi_times.cpp and troupe_times.cpp each fill one
/// in.
struct Library {
  int rank = 0;
  int ranks = 1;
  std::function<void()> barrier;
  /// Returns the maximum of the values that the ranks pass.
  std::function<double(double)> max_over_ranks;
  /// The collectives, by name, such as "all_reduce".
  std::map<std::string, std::function<void(Floats in, Floats out)>> calls;
  /// Allocates a buffer of `count` floats. A library may replace this with an allocator of its own.
  std::function<std::shared_ptr<float>(std::size_t count)> allocate = [](std::size_t count) {
    const auto floats = std::make_shared<std::vector<float>>(count);
    return std::shared_ptr<float>(floats, floats->data());
  };
};

/// The inputs are small whole numbers, so that sums are exact in any order. They differ in each `round`
/// (call), so that a stale result fails the check.
inline float input_value(std::size_t round, std::size_t rank, std::size_t index) {
  return static_cast<float>((index * 7 + (index >> 12) + round * 13 + rank * 29) & 4095);
}

/// Returns the correct value of output element `index`. `share` is the number of elements in one rank's part.
inline float expected(const Library& library, const std::string& operation, std::size_t round,
                      std::size_t index, std::size_t share) {
  const std::size_t mine = library.rank * share;
  if (operation == "broadcast") return input_value(round, 0, index);
  if (operation == "all_gather") return input_value(round, index / share, index % share);
  if (operation == "all_to_all") return input_value(round, index / share, mine + index % share);
  float sum = 0;
  for (int rank = 0; rank < library.ranks; ++rank)
    sum += input_value(round, rank, operation == "all_reduce" ? index : mine + index);
  return sum;
}

/// Times `run(round)` in many rounds, fewer for a larger `count`. It rewrites `in` before each round, and
/// calls `check(round, is_last)` after it.
template <class Run, class Check>
double median_microseconds(const Library& library, Floats in, std::size_t count, Run run, Check check) {
  using Clock = std::chrono::steady_clock;
  const std::size_t timed = std::clamp<std::size_t>((32U << 20) / count, 8, 1000);
  const std::size_t rounds = timed + timed / 4;
  std::vector<double> times;
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < in.size(); ++i) in[i] = input_value(round, library.rank, i);
    library.barrier();
    const auto start = Clock::now();
    run(round);
    const std::chrono::duration<double, std::micro> took = Clock::now() - start;
    if (round >= rounds - timed) times.push_back(took.count());
    check(round, round + 1 == rounds);
  }
  std::ranges::sort(times);
  return library.max_over_ranks(times[times.size() / 2]);
}

/// Times one collective with `count` elements in its largest buffer. Throws if a result is wrong.
inline double microseconds(const Library& library, const std::string& operation, std::size_t count) {
  const std::size_t share = count / library.ranks;
  const std::shared_ptr<float> input = library.allocate(count);
  const std::shared_ptr<float> output = library.allocate(count);
  const Floats in(input.get(), operation == "all_gather" ? share : count);
  const Floats out =
      operation == "broadcast" ? in : Floats(output.get(), operation == "reduce_scatter" ? share : count);
  const auto& call = library.calls.at(operation);
  // Check a sample of the output in every round, and all of it in the last round.
  const auto check = [&](std::size_t round, bool is_last) {
    for (std::size_t i = 0; i < out.size(); i += is_last ? 1 : out.size() / 16 + 1) {
      if (out[i] != expected(library, operation, round, i, share))
        throw std::runtime_error(operation + " gave a wrong result");
    }
  };
  return median_microseconds(library, in, count, [&](std::size_t /*round*/) { call(in, out); }, check);
}

}  // namespace bench
