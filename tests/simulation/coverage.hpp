// Counts how often the simulated actors take each row of their transition tables.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::sim {

/// Counts from its construction to its destruction. Only one may exist at a time.
class RowCoverage {
 public:
  RowCoverage();
  RowCoverage(const RowCoverage&) = delete;
  RowCoverage& operator=(const RowCoverage&) = delete;
  ~RowCoverage();

  /// Prints a line for each table and, with `every_row`, each row's count.
  void print(bool every_row) const;

  /// One line for each row that was never taken and has no exemption in coverage.cpp, and for each exemption
  /// that names no row.
  [[nodiscard]] std::vector<std::string> gaps() const;

 private:
  struct Table {
    std::string_view name;
    std::vector<std::string> rows;
    std::vector<std::uint64_t> counts;
    /// The table's `Machine::row_counts`, which points at `counts`.
    std::uint64_t** hook;
  };

  template <class Kind, const auto& table>
  void add(std::string_view name);

  std::deque<Table> tables_;
};

}  // namespace troupe::sim
