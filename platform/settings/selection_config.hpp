// All that a choice of algorithm rests on besides the call and the roster. Rank 0's goes to every rank at the
// join, so that they always choose alike.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/machine/platform.hpp"
#include "platform/machine/topology.hpp"
#include "platform/settings/tuning.hpp"

namespace troupe {

struct SelectionConfig {
  bool operator==(const SelectionConfig&) const = default;

  Platform platform;
  std::string engine;
  /// As in TROUPE_ALGORITHM.
  std::string algorithms;
  std::vector<TuningEntry> tuning;
  /// From a rank table. Without one, the job goes by what it finds.
  std::optional<Topology> topology;
  /// For messages about the tuning.
  std::string tuning_path{};
};

/// From TROUPE_CHIP, TROUPE_PLATFORM, TROUPE_ENGINE, TROUPE_ALGORITHM and the tuning file.
SelectionConfig read_selection_config(const Environment& environment = process_environment);

std::string encode(const SelectionConfig& policy);
SelectionConfig decode_selection_config(std::string_view text);

}  // namespace troupe
