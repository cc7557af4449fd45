// The options of one `troupe bench` run. `troupe tune` uses them too.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <troupe/types.hpp>

#include "cli/bench/operations.hpp"

namespace troupe::cli {

/// The sizes to measure, in bytes, as given by -b, -e, -i and -f. An empty field stands for an option that
/// was left out, and the methods apply the defaults.
struct SizeRange {
  [[nodiscard]] std::size_t first() const;
  /// The upper limit, which the sizes need not reach exactly.
  [[nodiscard]] std::size_t last() const;
  /// The size that follows `size`, or nothing if that would exceed the limit.
  [[nodiscard]] std::optional<std::size_t> after(std::size_t size) const;

  std::optional<std::size_t> min_bytes;
  std::optional<std::size_t> max_bytes;
  /// The next size is this much larger. Only one of `step` and `factor` may be set.
  std::optional<std::size_t> step;
  /// The next size is this many times as large.
  std::optional<double> factor;
};

/// How much of the output is verified. `sampled` checks a few elements of each result, and all of the last.
enum class CheckLevel { none, sampled, complete };

/// What to time, and how.
struct BenchConfig {
  const BenchOperation* operation = nullptr;
  /// How many ranks to start on this host, if the process is not already a rank of a job.
  int local_ranks = 1;
  SizeRange sizes;
  /// The number of timed calls at each size.
  int iterations = 20;
  int warmup_iterations = 10;
  DataType type = DataType::fp32;
  ReduceOp op = ReduceOp::sum;
  int root = 0;
  CheckLevel check = CheckLevel::sampled;
  /// The algorithm to force. Empty leaves the choice to Troupe.
  std::string algorithm;
  bool json = false;
};

/// Throws a usage error if the options do not fit each other, or a job of `ranks` ranks. Call it before
/// starting the ranks, so that the user sees one error instead of one from every rank.
void validate(const BenchConfig& config, int ranks);

}  // namespace troupe::cli
