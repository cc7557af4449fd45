// What a job's user has said about algorithms.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "algorithms/algorithm_spec.hpp"
#include "platform/settings/selection_config.hpp"

namespace troupe {

/// Whose rules pick a broadcast: Troupe's cost model, or those of one of HCCL's engines.
enum class BroadcastEngine : std::uint8_t { host, ccu_ms, ccu_sched, aicpu, aiv, dpu };

std::string_view name_of(BroadcastEngine engine);

struct Preferences {
  /// Keeps the tuning for `job` alone. Throws an error that names what is unknown, or does not fit.
  static Preferences of(const SelectionConfig& policy, bool strict, std::string_view job);

  /// Throws if the name does not fit.
  void force(Pattern pattern, std::string_view name, bool strict);

  BroadcastEngine engine = BroadcastEngine::host;
  std::map<Pattern, AlgorithmSpec> forced;
  /// HCCL's name for the forced broadcast, if it was given by that.
  std::string_view forced_hccl_name;
  /// For every collective that it fits.
  std::optional<AlgorithmSpec> forced_default;
  /// By the size of the call's largest buffer.
  std::map<Pattern, std::map<std::size_t, AlgorithmSpec>> tuned;
  /// The tuning file has entries for other kinds of job, such as this one.
  std::string other_tuned_job;
};

}  // namespace troupe
