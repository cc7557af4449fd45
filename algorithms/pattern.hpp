// The collectives that move data differently. The others are one of these with other counts.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "messages/signature.hpp"

namespace troupe {

enum class Pattern : std::uint8_t {
  barrier,
  broadcast,
  all_reduce,
  reduce,
  all_gather,
  gather,
  reduce_scatter,
  scatter,
  all_to_all,
};

inline constexpr std::array all_patterns{Pattern::barrier,        Pattern::broadcast,  Pattern::all_reduce,
                                         Pattern::reduce,         Pattern::all_gather, Pattern::gather,
                                         Pattern::reduce_scatter, Pattern::scatter,    Pattern::all_to_all};

Pattern pattern_of(CallKind collective);
std::string_view name_of(Pattern pattern);
/// By the name of any collective. Throws an error that lists the names.
Pattern find_pattern(std::string_view name);

/// Whether the call has one vector, which a plan may cut as it likes, instead of a part for each rank.
constexpr bool has_one_vector(Pattern pattern) {
  return pattern == Pattern::barrier || pattern == Pattern::broadcast || pattern == Pattern::all_reduce ||
         pattern == Pattern::reduce;
}

constexpr bool reduces(Pattern pattern) {
  return pattern == Pattern::all_reduce || pattern == Pattern::reduce || pattern == Pattern::reduce_scatter;
}

constexpr bool has_root(Pattern pattern) {
  return pattern == Pattern::broadcast || pattern == Pattern::reduce || pattern == Pattern::gather ||
         pattern == Pattern::scatter;
}

/// Whether `rank` ends with `block` in its output.
constexpr bool receives(Pattern pattern, int rank, int root, int block) {
  if (pattern == Pattern::reduce || pattern == Pattern::gather) return rank == root;
  return pattern == Pattern::reduce_scatter || pattern == Pattern::scatter ? rank == block : true;
}

template <class... Patterns>
constexpr std::uint32_t set_of(Patterns... patterns) {
  return ((1U << static_cast<unsigned>(patterns)) | ...);
}

}  // namespace troupe
