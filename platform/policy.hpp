// All that a choice of algorithm rests on besides the call and the roster. Rank 0's goes to every rank at the
// join, so that they always choose alike.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/platform.hpp"
#include "platform/topology.hpp"
#include "platform/tuning.hpp"

namespace troupe {

struct Policy {
  bool operator==(const Policy&) const = default;

  Platform platform;
  std::string engine;
  /// As in TROUPE_ALGORITHM.
  std::string algorithms;
  std::vector<Tuned> tuning;
  /// From a rank table. Without one, the job goes by what it finds.
  std::optional<Topology> topology;
  /// For messages about the tuning.
  std::string tuning_path{};
};

/// From TROUPE_CHIP, TROUPE_PLATFORM, TROUPE_ENGINE, TROUPE_ALGORITHM and the tuning file.
Policy read_policy(const Environment& environment = process_environment);

std::string encode(const Policy& policy);
Policy decode_policy(std::string_view text);

}  // namespace troupe
