// Random collective calls, and what a serial reference says that they must give. All follows from the seed,
// so ranks in separate processes can each make the same case.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <string>
#include <troupe/troupe.hpp>
#include <vector>

namespace troupe::test {

enum class Kind : std::uint8_t {
  barrier,
  broadcast,
  all_reduce,
  reduce,
  all_gather,
  all_gatherv,
  gather,
  reduce_scatter,
  reduce_scatterv,
  scatter,
  all_to_all,
  all_to_allv,
};

inline constexpr int kind_count = 12;

struct Case {
  std::uint64_t seed = 0;
  int ranks = 1;
  /// The communicator folds in rank order, so the values may be ones whose sum depends on the order.
  bool strict = false;
  Kind kind = Kind::all_reduce;
  DataType type = DataType::fp32;
  ReduceOp op = ReduceOp::sum;
  /// Elements in the vector or in each part; where parts are unequal, the most that one has.
  std::size_t count = 0;
  int root = 0;
  bool in_place = false;
  /// Empty leaves the choice to the library.
  std::string algorithm{};
};

std::string describe(const Case& call);

/// The algorithms that `group` accepts for a collective. Sends nothing.
std::vector<std::string> algorithms_for(Communicator& group, Kind kind);

/// A case for `group`, the same on each of its ranks. No buffer has much more than `max_bytes`.
Case random_case(std::uint64_t seed, Communicator& group, bool strict, std::size_t max_bytes = 3U << 20);

/// One rank's buffers for a case, with random bytes around and between their parts.
class CaseBuffers {
 public:
  CaseBuffers(Case call, int rank);

  /// Has the call use a copy in `arena` for its input, its output, or both. In place, either means both.
  void place_in(std::span<std::byte> arena, bool input, bool output);
  Future<void> start(Communicator& group);
  /// Holds if the output is the reference's, and no other byte has changed.
  [[nodiscard]] testing::AssertionResult check_result() const;

 private:
  /// A buffer's place in `memory_`, in elements.
  struct Region {
    std::size_t start = 0;
    std::size_t count = 0;
    Partition parts{};
    /// The call is given no offsets.
    bool packed = true;
    /// Null for `memory_`.
    std::byte* arena = nullptr;
  };

  [[nodiscard]] Region lay_out(bool output) const;
  [[nodiscard]] View view(const Region& region);

  Case call_;
  int rank_;
  Region in_;
  Region out_;
  std::vector<std::byte> memory_;
  std::vector<std::byte> expected_;
  /// Kept where the input and the output have different homes.
  std::vector<std::byte> initial_;
};

/// Runs a case on this rank, and checks it.
testing::AssertionResult run_case(const Case& call, Communicator& group);

}  // namespace troupe::test
