// The settings that decide which algorithm a collective uses. Rank 0 sends its settings to every rank when
// the job's processes first connect, so all ranks make the same choices even if their environments differ.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/machine/platform.hpp"
#include "platform/machine/topology.hpp"
#include "platform/settings/tuning.hpp"

namespace troupe {

/// The settings, with algorithm and engine names still as text. algorithms/selectors/preferences.hpp parses
/// them.
struct SelectionConfig {
  bool operator==(const SelectionConfig&) const = default;

  /// The machine's latencies, bandwidths and cache sizes, from which each algorithm's time is predicted.
  /// TROUPE_CHIP picks the machine, and TROUPE_PLATFORM overrides single figures.
  Platform platform;
  /// The value of TROUPE_ENGINE: "host" to choose a broadcast algorithm by predicted time, or the name of one
  /// of the rule sets that imitate HCCL, Huawei's collective library.
  std::string engine;
  /// The value of TROUPE_ALGORITHM: the algorithms that the user forces.
  std::string algorithms;
  /// The entries of the tuning file, in which `troupe tune` records the algorithms that it measured as
  /// fastest.
  std::vector<TuningEntry> tuning;
  /// Which ranks are near each other, if the user gave a rank table (a JSON file that lists the ranks and
  /// their servers). Otherwise the job uses the hosts and NUMA nodes that it discovers.
  std::optional<Topology> topology;
  /// The tuning file's path, for error messages.
  std::string tuning_path{};
};

/// Reads TROUPE_CHIP, TROUPE_PLATFORM, TROUPE_ENGINE, TROUPE_ALGORITHM and the tuning file. It leaves
/// `topology` empty.
SelectionConfig read_selection_config(const Environment& environment = process_environment);

/// Serialises the settings as JSON, for sending to the other ranks.
std::string encode(const SelectionConfig& config);
/// The inverse of `encode`. Throws a protocol error if the text is malformed or a value is out of range.
SelectionConfig decode_selection_config(std::string_view text);

}  // namespace troupe
