// A signature is the description of a call that ranks compare: its number, kind, element count, type and so
// on. Every frame of data between ranks carries one, and the receiver compares it with that of its own call,
// so that no rank consumes the data of a different call.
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

/// Every kind of call that a rank runs. The values go on the wire, and the predicates below rely on their
/// order.
enum class CallKind : std::uint8_t {
  // Collectives, which every rank must call. `allocate` makes a window, which is memory that peers can access
  // directly. `shrink` makes a communicator without the failed ranks, and `grow` one with new processes.
  // `gpu_setup` comes before a communicator's first collective on GPU memory.
  barrier,
  broadcast,
  all_reduce,
  reduce,
  scan,
  exclusive_scan,
  all_gather,
  all_gatherv,
  gather,
  reduce_scatter,
  reduce_scatterv,
  scatter,
  all_to_all,
  gatherv,
  scatterv,
  all_to_allv,
  split,
  allocate,
  shrink,
  grow,
  gpu_setup,
  // Messages between two ranks.
  send,
  recv,
  probe,
  matched_probe,
  // One-sided calls on a window. `channel` prepares a troupe::Channel, the handle through which a rank calls
  // `put`, `get`, `signal` and `wait` on one peer. `wait` waits for that peer's `signal`.
  channel,
  put,
  get,
  signal,
  wait,
};

std::string_view name_of(CallKind kind);

constexpr bool is_collective(CallKind kind) { return kind < CallKind::send; }
constexpr bool is_one_sided(CallKind kind) { return kind >= CallKind::channel; }
/// Whether the call only waits for a peer to act. Such a call has no timeout by default, and is cancelled if
/// the program drops the future of its result.
constexpr bool is_passive(CallKind kind) {
  return (kind >= CallKind::recv && kind <= CallKind::matched_probe) || kind == CallKind::wait;
}
/// Whether a rank may know the sizes of only the parts that it sends or receives.
constexpr bool has_local_counts(CallKind kind) {
  return kind >= CallKind::gatherv && kind <= CallKind::all_to_allv;
}

// What a signature has in place of a built-in operator if the program has defined its own.
inline constexpr ReduceOp user_ordered_op{0x80};
inline constexpr ReduceOp user_commutative_op{0x81};

/// A receive with this tag never matches. A `grow` uses one to learn when its communicator fails or closes.
inline constexpr int unused_tag = -2;

/// A program may split a collective into tiles, each of which runs as its own call once its input is ready.
/// `whole` is a call that was not split. Troupe itself cuts every collective on GPU memory into segments,
/// which changes the order of its frames.
enum class Tiling : std::uint8_t { whole, gpu_segments, tile, last_tile };

/// Signatures travel as raw bytes and are compared with memcmp, so the struct must have no padding. Messages
/// and one-sided calls reuse some fields, and the accessors name those uses.
struct Signature {
  /// A collective's sequence number on its communicator, or a message's among those to the same peer. Both
  /// count from 1.
  std::uint64_t call = 0;
  /// The number of elements in the buffer, or in each rank's part. In all_gatherv and reduce_scatterv, where
  /// the parts differ, it is a hash of their counts. If the call `has_local_counts`, each
  /// frame has the count of its own part.
  std::uint64_t count = 0;
  /// A collective's root rank, a message's tag, or a signal's number.
  std::int32_t root_or_tag = 0;
  /// The id of a collective's algorithm, or 0 if none has been chosen.
  std::uint32_t plan = 0;
  CallKind kind = CallKind::barrier;
  DataType type = DataType::byte;
  ReduceOp op = ReduceOp::sum;
  Tiling tiling = Tiling::whole;
  /// Names the real element type, if DataType lacks it and `type` is only a stand-in (see type_label.hpp).
  TypeLabel label = TypeLabel::none;

  [[nodiscard]] bool is_tile() const { return tiling >= Tiling::tile; }
  [[nodiscard]] bool is_gpu_collective() const { return tiling == Tiling::gpu_segments; }
  [[nodiscard]] int root() const { return root_or_tag; }
  [[nodiscard]] int tag() const { return root_or_tag; }
  /// For a message, the number of elements in one of the sender's items.
  [[nodiscard]] std::uint32_t width() const { return plan > 0 ? plan : 1; }
  /// For a matched probe, and for the receive that takes its message, a number that the two share. Otherwise
  /// 0.
  [[nodiscard]] std::uint64_t claim() const { return call; }
  // For a one-sided call. The offset is in bytes, within the peer's part of the window.
  [[nodiscard]] std::uint64_t window_id() const { return call; }
  [[nodiscard]] std::uint64_t window_offset() const { return count; }
  [[nodiscard]] int signal_number() const { return root_or_tag; }

  bool operator==(const Signature& other) const { return std::memcmp(this, &other, sizeof other) == 0; }
};

/// Formats a collective's kind and number, for example as "all_reduce #12".
std::string describe(const Signature& signature);

/// Formats the element type, with its label.
inline std::string describe_type(const Signature& signature) {
  return describe(signature.type, signature.label);
}

/// Returns, for example, "tag 7" or "any tag".
std::string describe_tag(int tag);

/// Formats a list such as "rank 2" or "ranks 2, 5". After 16 ranks it ends, for example, with "and 40 more".
std::string list_ranks(const std::vector<int>& ranks);

/// Makes the error for two ranks whose collectives with the same number differ. The text is the same on both.
Error mismatch_error(int rank, const Signature& signature, int other_rank, const Signature& other);

}  // namespace troupe
