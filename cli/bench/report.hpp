// Prints the benchmark's figures: a table as they come, or JSON at the end.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "cli/bench/config.hpp"

namespace troupe::cli {

struct BenchResult {
  std::size_t bytes = 0;
  double microseconds = 0;
  bool wrong = false;
  std::string algorithm;
};

class BenchReport {
 public:
  BenchReport(const BenchConfig& config, int ranks);

  void add(const BenchResult& row);
  void finish() const;

 private:
  [[nodiscard]] double bus_bandwidth(const BenchResult& row) const;
  [[nodiscard]] std::string_view check_status(const BenchResult& row) const;

  const BenchConfig& config_;
  int ranks_;
  std::vector<BenchResult> rows_;
};

}  // namespace troupe::cli
