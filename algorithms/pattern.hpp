// The data-movement patterns of the collectives, and the facts about each that the planner needs. The planner
// cuts a call's buffer into numbered blocks, and builds for each rank a plan: a list of steps that move them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "messages/signature.hpp"

namespace troupe {

/// How a collective moves data. Several collectives share a pattern: for example, all_gatherv is all_gather
/// with unequal counts. `gatherv` and `scatterv` have their own, because only the root knows all their
/// counts, so that no other rank can relay data.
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
  scan,
  exclusive_scan,
  gatherv,
  scatterv,
};

inline constexpr std::array all_patterns{
    Pattern::barrier,    Pattern::broadcast, Pattern::all_reduce,     Pattern::reduce,
    Pattern::all_gather, Pattern::gather,    Pattern::reduce_scatter, Pattern::scatter,
    Pattern::all_to_all, Pattern::scan,      Pattern::exclusive_scan, Pattern::gatherv,
    Pattern::scatterv};

/// Returns the pattern that implements `collective`. Split, grow, allocate and gpu_setup run an all_gather.
/// Send and recv map to `broadcast`. The other calls that are not collectives, such as put, map to `barrier`,
/// which is only a placeholder.
Pattern pattern_of(CallKind collective);
std::string_view name_of(Pattern pattern);
/// Returns the collective with this name. For an unknown name, throws an error that lists the valid ones.
CallKind find_collective(std::string_view name);
inline Pattern find_pattern(std::string_view name) { return pattern_of(find_collective(name)); }

constexpr bool is_scan(Pattern pattern) {
  return pattern == Pattern::scan || pattern == Pattern::exclusive_scan;
}

/// Returns the pattern whose plans `pattern` runs. A plan knows no sizes, so a gatherv runs that of a gather.
constexpr Pattern with_equal_counts(Pattern pattern) {
  if (pattern == Pattern::gatherv) return Pattern::gather;
  return pattern == Pattern::scatterv ? Pattern::scatter : pattern;
}

constexpr bool only_root_knows_counts(Pattern pattern) { return with_equal_counts(pattern) != pattern; }

/// True if the call works on a single vector, which a plan may cut into blocks freely. The other patterns
/// have exactly one block for each rank.
constexpr bool has_one_vector(Pattern pattern) {
  return pattern == Pattern::barrier || pattern == Pattern::broadcast || pattern == Pattern::all_reduce ||
         pattern == Pattern::reduce || is_scan(pattern);
}

constexpr bool reduces(Pattern pattern) {
  return pattern == Pattern::all_reduce || pattern == Pattern::reduce || pattern == Pattern::reduce_scatter ||
         is_scan(pattern);
}

/// True if one rank, the root, is the source or the destination of all data.
constexpr bool has_root(Pattern pattern) {
  return pattern == Pattern::broadcast || pattern == Pattern::reduce || pattern == Pattern::gather ||
         pattern == Pattern::scatter || only_root_knows_counts(pattern);
}

/// True if `block` belongs in the output of `rank` when the call ends.
constexpr bool receives(Pattern pattern, int rank, int root, int block) {
  pattern = with_equal_counts(pattern);
  if (pattern == Pattern::exclusive_scan) return rank > 0;
  if (pattern == Pattern::reduce || pattern == Pattern::gather) return rank == root;
  return pattern == Pattern::reduce_scatter || pattern == Pattern::scatter ? rank == block : true;
}

/// Returns a bit mask with one bit for each of the given patterns.
template <class... Patterns>
constexpr std::uint32_t set_of(Patterns... patterns) {
  return ((1U << static_cast<unsigned>(patterns)) | ...);
}

}  // namespace troupe
