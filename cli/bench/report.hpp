// Prints the benchmark's figures: a table as they come, or JSON at the end.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "cli/bench/trial.hpp"

namespace troupe::cli {

struct Row {
  std::size_t bytes = 0;
  double microseconds = 0;
  bool wrong = false;
  std::string algorithm;
};

class Report {
 public:
  Report(const Trial& trial, int ranks);

  void add(const Row& row);
  void finish() const;

 private:
  [[nodiscard]] double bus_bandwidth(const Row& row) const;
  [[nodiscard]] std::string_view verdict(const Row& row) const;

  const Trial& trial_;
  int ranks_;
  std::vector<Row> rows_;
};

}  // namespace troupe::cli
