// The buffers with which one rank of `troupe bench` times and checks a collective at one size. A
// `DataPattern` is an endless sequence of known values, from which buffers are filled and against which they
// are compared.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "cli/bench/config.hpp"
#include "cli/bench/data_pattern.hpp"
#include "cli/bench/operations.hpp"
#include "platform/os/memory.hpp"

namespace troupe::cli {

/// Converts a size in bytes to the number of elements in the call's largest buffer, rounding down. If that
/// buffer has a part for each rank, the result is a multiple of `ranks`. Each part gets at least one element,
/// so the result is 0 only for 0 bytes or a barrier.
std::size_t count_for(const BenchConfig& config, int ranks, std::size_t bytes);

/// Owns one rank's input and output buffers. Before each call, `fill` writes the input; after the call,
/// `first_error` checks the output.
class Workload {
 public:
  /// `count` is the number of elements in the call's largest buffer, as `count_for` returns it.
  Workload(const BenchConfig& config, int rank, int ranks, std::size_t count);

  [[nodiscard]] const CallArguments& arguments() const { return arguments_; }

  /// Writes the input for call number `round`. The values differ from call to call, so that a stale result
  /// fails the check.
  void fill(int round);

  /// Returns the index of the first wrong element in the output of call number `round`, if there is one.
  /// Without `check_all`, only a sample of the elements is checked.
  [[nodiscard]] std::optional<std::size_t> first_error(int round, bool check_all) const;

 private:
  DataPattern input_;
  /// The expected contents of each equal part of the output. It is empty on a rank that receives no result.
  std::vector<DataPattern> expected_;
  /// Where this rank's output comes from in the senders' inputs, in elements. In a scatter, for example, it
  /// is the start of this rank's part. It is 0 if a rank receives whole inputs.
  std::size_t offset_ = 0;
  Mapping in_memory_;
  Mapping out_memory_;
  CallArguments arguments_;
};

}  // namespace troupe::cli
