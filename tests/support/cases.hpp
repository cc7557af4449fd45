// Random test cases for the collectives, checked against the serial implementation in reference.hpp. A seed
// determines a case and all its data, so ranks in separate processes can each build the same case.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <string>
#include <troupe/troupe.hpp>
#include <vector>

namespace troupe::test {

/// The collective that a case calls.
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

/// The description of one collective call. It is the same on every rank.
struct Case {
  std::uint64_t seed = 0;
  int ranks = 1;
  /// The communicator is in strict mode, in which every reduction combines the ranks' values in rank order.
  /// The test may then use values whose sum depends on the order.
  bool strict = false;
  Kind kind = Kind::all_reduce;
  DataType type = DataType::fp32;
  ReduceOp op = ReduceOp::sum;
  /// The number of elements. For a collective that gives each rank a part of a buffer, such as a gather, it
  /// is the size of one part, or the limit on a part's size if they are unequal.
  std::size_t count = 0;
  int root = 0;
  bool in_place = false;
  /// If empty, the library chooses the algorithm.
  std::string algorithm{};
};

std::string describe(const Case& call);

/// The names of the algorithms that `group` accepts for a collective. This does not communicate.
std::vector<std::string> algorithms_for(Communicator& group, Kind kind);

/// A random case for `group`, which is the same on each of its ranks. No buffer is much larger than
/// `max_bytes`.
Case random_case(std::uint64_t seed, Communicator& group, bool strict, std::size_t max_bytes = 3U << 20);

/// One rank's input and output for a case. Random bytes surround and separate the parts, so that a stray
/// write is detected. Call `start`, wait for the future, and then call `check_result`.
class CaseBuffers {
 public:
  CaseBuffers(Case call, int rank);

  /// Moves the input, the output or both into `arena`, which is usually a window (memory from the
  /// communicator that peers can access directly). For an in-place call, moving either moves both.
  void place_in(std::span<std::byte> arena, bool input, bool output);
  Future<void> start(Communicator& group);
  /// Succeeds if the output equals the reference's, and no other byte has changed.
  [[nodiscard]] testing::AssertionResult check_result() const;

 private:
  /// The position of the input or the output, in elements.
  struct Region {
    std::size_t start = 0;
    std::size_t count = 0;
    /// The count and offset of each rank's part.
    Partition parts{};
    /// The parts follow each other with no gaps, so the call is given no offsets.
    bool packed = true;
    /// The memory that holds the buffer, or null for `memory_`.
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
  /// The original bytes, to check that the input is unchanged. Kept only if the input and the output lie in
  /// different memory.
  std::vector<std::byte> initial_;
};

/// Runs a case on this rank, and checks the result.
testing::AssertionResult run_case(const Case& call, Communicator& group);

}  // namespace troupe::test
