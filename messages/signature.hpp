// What identifies a call. It rides in every frame, so that no rank consumes another call's data.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <troupe/error.hpp>
#include <troupe/types.hpp>
#include <vector>

#include "messages/type_label.hpp"

namespace troupe {

enum class CallKind : std::uint8_t {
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
  split,
  allocate,
  shrink,
  grow,
  // Between two ranks.
  send,
  recv,
  // On a window.
  channel,
  put,
  get,
  signal,
  wait,
};

std::string_view name_of(CallKind collective);

constexpr bool is_collective(CallKind kind) { return kind < CallKind::send; }
constexpr bool is_one_sided(CallKind kind) { return kind >= CallKind::channel; }
/// Such a call has no deadline unless it is given one, and is withdrawn if its future is dropped.
constexpr bool is_passive(CallKind kind) { return kind == CallKind::recv || kind == CallKind::wait; }

enum class Tiling : std::uint8_t { whole, tile, last_tile };

struct Signature {
  /// A collective's number on its communicator, from 1; for a message, its number on its channel.
  std::uint64_t call = 0;
  /// Elements in the vector, or in each rank's part. Where parts differ it is a digest of their counts,
  /// except in all_to_allv: there no rank knows them all, so each frame carries the count of its own part.
  std::uint64_t count = 0;
  /// The root; for a message, its tag.
  std::int32_t root_or_tag = 0;
  std::uint32_t plan = 0;
  CallKind kind = CallKind::barrier;
  DataType type = DataType::byte;
  ReduceOp op = ReduceOp::sum;
  Tiling tiling = Tiling::whole;
  /// What the elements of `type` stand for, if the caller said.
  TypeLabel label = TypeLabel::none;

  bool operator==(const Signature& other) const { return std::memcmp(this, &other, sizeof other) == 0; }
};

/// Such as "all_reduce #12".
std::string describe(const Signature& signature);

/// The type of its elements, with their label.
inline std::string describe_type(const Signature& signature) {
  return describe(signature.type, signature.label);
}

/// Such as "ranks 2, 5 and 40 more".
std::string list_ranks(const std::vector<int>& ranks);

/// The error for two ranks whose calls of one number differ. It reads the same whichever of them makes it.
Error mismatch_error(int rank, const Signature& signature, int other_rank, const Signature& other);

}  // namespace troupe
