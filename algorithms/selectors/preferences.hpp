// What a job's user has said about algorithms.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "algorithms/recipe.hpp"
#include "platform/policy.hpp"

namespace troupe {

/// Whose rules pick a broadcast: Troupe's cost model, or those of one of HCCL's engines.
enum class Expansion : std::uint8_t { host, ccu_ms, ccu_sched, aicpu, aiv, dpu };

std::string_view name_of(Expansion engine);

struct Preferences {
  /// Keeps the tuning for `job` alone. Throws an error that names what is unknown, or does not fit.
  static Preferences of(const Policy& policy, bool strict, std::string_view job);

  /// Throws if the name does not fit.
  void force(Pattern pattern, std::string_view name, bool strict);

  Expansion engine = Expansion::host;
  std::map<Pattern, Recipe> forced;
  /// HCCL's name for the forced broadcast, if it was given by that.
  std::string_view forced_upstream_name;
  /// For every collective that it fits.
  std::optional<Recipe> forced_where_it_fits;
  /// By the size of the call's largest buffer.
  std::map<Pattern, std::map<std::size_t, Recipe>> tuned;
  /// The tuning file has entries for other kinds of job, such as this one.
  std::string tuned_elsewhere;
};

}  // namespace troupe
