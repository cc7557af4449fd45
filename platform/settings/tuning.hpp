// Reads and writes the tuning file, in which `troupe tune` records the fastest algorithm for each collective
// and size. Later jobs prefer those measurements to Troupe's own prediction of which algorithm is fastest.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "platform/settings/settings.hpp"

namespace troupe {

/// One measurement: `algorithm` was the fastest for `collective` at this size.
struct TuningEntry {
  bool operator==(const TuningEntry&) const = default;

  /// Describes the kind of job that was measured: its processor, its numbers of hosts and ranks, and its kind
  /// of links. The entry applies only to jobs with the same text, which `CommunicatorInfo::tuning_key`
  /// builds.
  std::string job;
  std::string collective;
  /// The size of the call's largest buffer.
  std::size_t bytes = 0;
  std::string algorithm;
};

/// Returns TROUPE_TUNING, or else the default file in the user's configuration folder. Returns an empty
/// string if the variable is "off" or the user has no home folder.
std::string tuning_path(const Environment& environment = process_environment);

/// Returns no entries if the file does not exist. Throws if it is malformed.
std::vector<TuningEntry> read_tuning(const std::string& path);

/// Adds `measured` to the file, creating it if necessary. Older entries for the same job and collective are
/// removed, and all others are kept.
void add_tuning(const std::string& path, const std::vector<TuningEntry>& measured);

}  // namespace troupe
