// The user's settings for choosing a collective's algorithm, parsed and checked: algorithms that
// TROUPE_ALGORITHM forces, the measurements that `troupe tune` wrote to the tuning file, and TROUPE_ENGINE.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "algorithms/algorithm_spec.hpp"
#include "platform/settings/selection_config.hpp"

namespace troupe {

/// Whose rules choose the broadcast algorithm. `host` picks the lowest predicted time. The others imitate
/// HCCL, Huawei's collective library, which has separate rules for each unit ("engine") of an Ascend chip
/// that can run a collective.
enum class BroadcastEngine : std::uint8_t { host, ccu_ms, ccu_sched, aicpu, aiv, dpu };

std::string_view name_of(BroadcastEngine engine);

/// The preferences of one communicator. The selectors, which are the rules that choose an algorithm for each
/// call, read them.
struct Preferences {
  /// Parses the settings. `job` is the communicator's `CommunicatorInfo::tuning_key`, which describes its
  /// processor, shape and links; only tuning entries with that key are kept. If `strict`, every algorithm
  /// must reduce in rank order. Throws an error that names any unknown or unsuitable value.
  static Preferences of(const SelectionConfig& config, bool strict, std::string_view job);

  /// Forces the named algorithm for one collective. Throws if the algorithm is unknown or cannot run that
  /// collective.
  void force(Pattern pattern, std::string_view name, bool strict);

  BroadcastEngine engine = BroadcastEngine::host;
  std::map<Pattern, AlgorithmSpec> forced;
  /// If the user forced the broadcast algorithm by one of HCCL's names, that name, which has static storage.
  /// Otherwise empty.
  std::string_view forced_hccl_name;
  /// An algorithm that was forced without naming a collective. It applies to every collective that it
  /// supports and that is not in `forced`.
  std::optional<AlgorithmSpec> forced_default;
  /// The fastest measured algorithm, by collective and by the size in bytes of the call's largest buffer.
  std::map<Pattern, std::map<std::size_t, AlgorithmSpec>> tuned;
  /// The key of some tuning entry that did not match this communicator, or empty. It is shown to explain why
  /// the file was not used.
  std::string other_tuned_job;
};

}  // namespace troupe
