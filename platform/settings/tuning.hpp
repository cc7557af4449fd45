// The file in which `troupe tune` records the fastest algorithms.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "platform/settings/settings.hpp"

namespace troupe {

struct TuningEntry {
  bool operator==(const TuningEntry&) const = default;

  /// What must be the same for the measurement to hold: processor, shape and transport.
  std::string job;
  std::string collective;
  /// Of the call's largest buffer.
  std::size_t bytes = 0;
  std::string algorithm;
};

/// TROUPE_TUNING, or else a file in the user's configuration folder. Empty if it is "off", or there is no
/// home.
std::string tuning_path(const Environment& environment = process_environment);

/// Empty if the file does not exist.
std::vector<TuningEntry> read_tuning(const std::string& path);

/// Replaces what the file has for the same jobs and collectives, and keeps the rest.
void add_tuning(const std::string& path, const std::vector<TuningEntry>& measured);

}  // namespace troupe
