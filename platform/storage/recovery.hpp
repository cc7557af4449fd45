// Brings a state folder back to its last whole commit.
#pragma once

#include <functional>

#include "platform/storage/journal.hpp"
#include "platform/storage/record.hpp"

namespace troupe::storage {

using OnLive = std::function<void(const std::string& queue, const RecordHeader& header)>;
using OnValues = std::function<void(const std::map<std::string, std::string>& values)>;

struct RecoveredState {
  Catalog catalog;
  std::uint64_t next_segment = 1;
};

/// Checks every file before it changes any, and leaves `journal` ready for appending.
RecoveredState recover_folder(Disk& disk, Journal& journal, DamagePolicy damage, const OnLive& on_live,
                              const OnValues& on_values);

}  // namespace troupe::storage
