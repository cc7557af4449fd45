// The options of one run of `troupe bench`, which times a collective over a range of buffer sizes. `troupe
// tune`, which times each algorithm in the same way, uses them too.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <troupe/types.hpp>

#include "cli/bench/operations.hpp"

namespace troupe::cli {

/// The sizes to measure, in bytes. An empty field is an option that was left out. The limit defaults to 64
/// MiB, or to the first size if that is larger. The first size defaults to 64 MiB, or to the limit if that is
/// smaller. The step defaults to a tenth of the range.
struct SizeRange {
  [[nodiscard]] std::size_t first() const;
  /// The upper limit, which the sizes need not reach exactly.
  [[nodiscard]] std::size_t limit() const;
  /// The size that follows `size`, or nothing if that would exceed the limit.
  [[nodiscard]] std::optional<std::size_t> after(std::size_t size) const;

  /// -b, the first size.
  std::optional<std::size_t> min_bytes;
  /// -e, the upper limit.
  std::optional<std::size_t> max_bytes;
  /// -i: the next size is this much larger. Only one of `step` and `factor` may be set.
  std::optional<std::size_t> step;
  /// -f: the next size is this many times as large.
  std::optional<double> factor;
};

/// How much of the output is verified. `sampled` checks a few elements after each call, and every element
/// after the last call of each size.
enum class CheckLevel { none, sampled, complete };

/// What to time, and how.
struct BenchConfig {
  /// The collective to time. It points into a static table, and must be set before `validate`.
  const BenchOperation* operation = nullptr;
  /// How many ranks to start on this host, if the process is not already a rank of a job.
  int local_ranks = 1;
  SizeRange sizes;
  /// The number of timed calls at each size.
  int iterations = 20;
  int warmup_iterations = 10;
  DataType type = DataType::fp32;
  /// The operator, if the collective is a reduction.
  ReduceOp op = ReduceOp::sum;
  /// The rank that sends or receives for all, if the collective has one.
  int root = 0;
  CheckLevel check = CheckLevel::sampled;
  /// The algorithm to force. Empty leaves the choice to Troupe.
  std::string algorithm;
  bool json = false;
};

/// Throws a usage error if the options contradict each other, or if the root is not one of `ranks` ranks.
/// Call it before starting the ranks, so that the user sees one error instead of one from every rank.
void validate(const BenchConfig& config, int ranks);

}  // namespace troupe::cli
