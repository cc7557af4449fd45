#include <array>
#include <troupe/types.hpp>

#include "messages/signature.hpp"

namespace troupe {
namespace {

// The value may come from a peer or from a cast.
template <class Enum, std::size_t Count>
std::string_view look_up(const std::array<const char*, Count>& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < Count ? names[index] : "unknown";
}

}  // namespace

std::string_view name_of(DataType type) {
  static constexpr std::array names{"byte",  "int8",   "uint8", "int16", "uint16", "int32", "uint32",
                                    "int64", "uint64", "fp16",  "bf16",  "fp32",   "fp64"};
  return look_up(names, type);
}

std::string_view name_of(ReduceOp op) {
  static constexpr std::array names{"sum", "prod", "min", "max", "avg", "bit_and", "bit_or", "bit_xor"};
  return look_up(names, op);
}

std::string_view name_of(ErrorCode code) {
  static constexpr std::array names{
      "invalid_argument", "mismatch",      "timeout", "peer_lost", "peer_silent", "aborted",  "cancelled",
      "closed",           "access_denied", "limit",   "system",    "protocol",    "internal", "incomplete"};
  return look_up(names, code);
}

std::string_view name_of(Collective collective) {
  static constexpr std::array names{"barrier",
                                    "broadcast",
                                    "all_reduce",
                                    "reduce",
                                    "all_gather",
                                    "all_gatherv",
                                    "gather",
                                    "reduce_scatter",
                                    "reduce_scatterv",
                                    "scatter",
                                    "all_to_all",
                                    "all_to_allv",
                                    "split",
                                    "allocate",
                                    "shrink",
                                    "grow",
                                    "send",
                                    "recv",
                                    "channel",
                                    "put",
                                    "get",
                                    "signal",
                                    "wait"};
  return look_up(names, collective);
}

}  // namespace troupe
