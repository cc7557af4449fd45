// The user's settings for algorithm selection, parsed and checked: forced algorithms, tuning results and the
// broadcast engine.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "algorithms/algorithm_spec.hpp"
#include "platform/settings/selection_config.hpp"

namespace troupe {

/// Whose rules choose the broadcast algorithm. `host` is Troupe's cost model; the others imitate the engines
/// of HCCL, Huawei's collective library.
enum class BroadcastEngine : std::uint8_t { host, ccu_ms, ccu_sched, aicpu, aiv, dpu };

std::string_view name_of(BroadcastEngine engine);

/// The preferences of one communicator. The selectors read them.
struct Preferences {
  /// Parses the settings, keeping only the tuning entries for `job`, the string that describes this kind of
  /// communicator. `strict` requires reductions in rank order. Throws an error that names any unknown or
  /// unsuitable value.
  static Preferences of(const SelectionConfig& config, bool strict, std::string_view job);

  /// Forces the named algorithm for one collective. Throws if the algorithm is unknown or cannot run that
  /// collective.
  void force(Pattern pattern, std::string_view name, bool strict);

  BroadcastEngine engine = BroadcastEngine::host;
  std::map<Pattern, AlgorithmSpec> forced;
  /// The HCCL name by which the broadcast algorithm was forced, or empty.
  std::string_view forced_hccl_name;
  /// An algorithm that was forced without naming a collective. It applies to every collective that it
  /// supports and that is not in `forced`.
  std::optional<AlgorithmSpec> forced_default;
  /// The fastest measured algorithm, by collective and by the size in bytes of the call's largest buffer.
  std::map<Pattern, std::map<std::size_t, AlgorithmSpec>> tuned;
  /// One other kind of job that the tuning file has entries for, if any. It helps to explain why the file was
  /// not used.
  std::string other_tuned_job;
};

}  // namespace troupe
