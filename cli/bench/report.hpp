// Prints the results of `troupe bench`, which times a collective at several buffer sizes, on standard output.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "cli/bench/config.hpp"

namespace troupe::cli {

/// The measurement of one size.
struct BenchResult {
  /// The size of the call's largest buffer.
  std::size_t bytes = 0;
  /// The slowest rank's median time.
  double microseconds = 0;
  /// True if any rank's output was wrong.
  bool wrong = false;
  /// The algorithm that ran. It is empty for the operation "send_recv", which is not a collective.
  std::string algorithm;
};

/// Formats the results on rank 0. A table is printed row by row as results are added, starting with its
/// heading in the constructor. JSON is printed as one document by `finish`.
class BenchReport {
 public:
  /// `config` must outlive the report.
  BenchReport(const BenchConfig& config, int ranks);

  void add(const BenchResult& row);
  void finish() const;

 private:
  /// In GB/s: size over time, scaled as in nccl-tests to give the rate on each link.
  [[nodiscard]] double bus_bandwidth(const BenchResult& row) const;
  /// Returns "ok", "WRONG" or "unchecked".
  [[nodiscard]] std::string_view check_status(const BenchResult& row) const;

  const BenchConfig& config_;
  int ranks_;
  std::vector<BenchResult> rows_;
};

}  // namespace troupe::cli
