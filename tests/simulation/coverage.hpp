// Measures how much of each protocol the simulation exercises. Every actor changes state through a transition
// table in fsm/, in which a row is one transition. This counts how often each row is taken.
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

  /// What should fail the test, one line each: the rows that were never taken, apart from those that
  /// coverage.cpp exempts, and the exemptions that name no existing row.
  [[nodiscard]] std::vector<std::string> gaps() const;

 private:
  struct Table {
    std::string_view name;
    std::vector<std::string> rows;
    std::vector<std::uint64_t> counts;
    /// The address of the static pointer through which the table's state machines count
    /// (`Machine::row_counts`). That pointer is set to `counts` while this object lives.
    std::uint64_t** hook;
  };

  template <class Kind, const auto& table>
  void add(std::string_view name);

  std::deque<Table> tables_;
};

}  // namespace troupe::sim
