// Restores a gateway's state folder to its last complete commit at start-up: replays the journal, verifies
// the segment files, and removes whatever was never committed.
#pragma once

#include <functional>

#include "platform/storage/journal.hpp"
#include "platform/storage/record.hpp"

namespace troupe::storage {

/// Called for each record that is still in its queue, in order of serial within a queue.
using OnLive = std::function<void(const std::string& queue, const RecordHeader& header)>;
/// Called once, before any OnLive, with the gateway's stored key-value state.
using OnValues = std::function<void(const std::map<std::string, std::string>& values)>;

struct RecoveredState {
  Catalog catalog;
  /// The number to give the next new segment file.
  std::uint64_t next_segment = 1;
};

/// Checks all files before changing any, so the folder is untouched if `damage` throws. Leaves `journal`
/// ready for appending.
RecoveredState recover_folder(Disk& disk, Journal& journal, DamagePolicy damage, const OnLive& on_live,
                              const OnValues& on_values);

}  // namespace troupe::storage
