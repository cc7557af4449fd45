// One rank's buffers at one size: fills the input, and checks the output.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "cli/bench/config.hpp"
#include "cli/bench/data_pattern.hpp"
#include "cli/bench/operations.hpp"
#include "platform/os/memory.hpp"

namespace troupe::cli {

/// Elements in the call's largest buffer: as many as fit `bytes` and divide evenly, but none only for 0
/// bytes.
std::size_t count_for(const BenchConfig& config, int ranks, std::size_t bytes);

class Workload {
 public:
  Workload(const BenchConfig& config, int rank, int ranks, std::size_t count);

  [[nodiscard]] const CallArguments& arguments() const { return arguments_; }

  /// Each round has other values, so that a stale result is a wrong one.
  void fill(int round);

  /// The first wrong element of the output, among all or among a few.
  [[nodiscard]] std::optional<std::size_t> first_error(int round, bool check_all) const;

 private:
  DataPattern input_;
  /// What each part of the output repeats; empty on a rank that gets no result.
  std::vector<DataPattern> expected_;
  /// Where this rank's portion starts in its sources' inputs.
  std::size_t offset_ = 0;
  Mapping in_memory_;
  Mapping out_memory_;
  CallArguments arguments_;
};

}  // namespace troupe::cli
