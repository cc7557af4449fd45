// Reads the journal back, and tells a torn tail from damage.
#pragma once

#include "platform/storage/catalog.hpp"
#include "platform/storage/frame.hpp"

namespace troupe::storage {

struct ReplayedJournal {
  Catalog catalog;
  /// Where the last record that counts ends.
  std::uint64_t length = 0;
  /// How much of that is known to have been synced.
  std::uint64_t synced_length = 0;
  bool has_torn_tail = false;
  /// Damage was skipped, so the catalog may lack any change.
  bool is_damaged = false;
};

/// Changes nothing on the disk.
ReplayedJournal replay_journal(Disk& disk, DamagePolicy damage);

}  // namespace troupe::storage
