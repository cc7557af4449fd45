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
  scan,
  exclusive_scan,
  gatherv,
  scatterv,
};

inline constexpr int kind_count = 16;

/// The operators of user_operators.hpp.
enum class UserOp : std::uint8_t { none, commutative, ordered };

/// The description of one collective call. It is the same on every rank.
struct Case {
  [[nodiscard]] ItemType item_type() const { return {type, item_kind, width}; }

  std::uint64_t seed = 0;
  int ranks = 1;
  /// The communicator is in strict mode, in which every reduction combines the ranks' values in rank order.
  /// The test may then use values whose sum depends on the order.
  bool strict = false;
  Kind kind = Kind::all_reduce;
  DataType type = DataType::fp32;
  /// A scan has no average, and takes `avg` as `sum`.
  ReduceOp op = ReduceOp::sum;
  /// The number of items. For a collective that gives each rank a part of a buffer, such as a gather, it
  /// is the size of one part, or the limit on a part's size if they are unequal.
  std::size_t count = 0;
  int root = 0;
  bool in_place = false;
  /// If empty, the library chooses the algorithm.
  std::string algorithm{};
  /// Each item is `width` elements of `type`.
  ItemType::Kind item_kind = ItemType::Kind::elements;
  std::uint32_t width = 1;
  /// Unless it is `none`, this replaces `op`.
  UserOp user_op = UserOp::none;
  /// Each rank draws strides of its own for most of its buffers.
  bool strided = false;
  /// The call is prepared, and `run_case` starts it three times.
  bool prepared = false;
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
  /// Makes the call use `copy`, an address on the GPU. The test must copy `memory` there before the call, and
  /// back afterwards.
  void place_on_gpu(std::byte* copy, CudaStream stream) { gpu_ = {copy, stream}; }
  [[nodiscard]] std::span<std::byte> memory() { return memory_; }
  Future<void> start(Communicator& group);
  /// Fills the same buffers with other data, for another `start`.
  void refill();
  /// Succeeds if the output equals the reference's, and no other byte has changed.
  [[nodiscard]] testing::AssertionResult check_result() const;

 private:
  /// The position of the input or the output, in items.
  struct Region {
    /// Where the item with this index lies in the memory.
    [[nodiscard]] std::size_t position(std::size_t index) const;

    std::size_t start = 0;
    std::size_t count = 0;
    /// The count and offset of each rank's part.
    Partition parts{};
    /// The parts follow each other with no gaps, so the call is given no offsets.
    bool packed = true;
    /// The memory that holds the buffer, or null for `memory_`.
    std::byte* arena = nullptr;
    /// Empty if the items are contiguous.
    std::vector<Axis> axes{};
  };

  [[nodiscard]] Region lay_out(bool output) const;
  /// Gives the regions their strides and starts, and returns the size of the memory in items.
  std::size_t arrange();
  void copy_to_arena();
  [[nodiscard]] Buffer buffer(const Region& region);
  /// Makes the call on a Communicator or a Preparer.
  template <class Target>
  auto call_on(Target& group);

  Case call_;
  int rank_;
  /// How many times the buffers have been filled.
  std::uint64_t fills_ = 0;
  Prepared<void> prepared_;
  std::optional<std::pair<std::byte*, CudaStream>> gpu_;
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
