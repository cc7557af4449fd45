// At the start of a gateway (Troupe's message broker), rebuilds the catalog, which is the index of its stored
// queues. It does so by replaying the journal, a file with one record for each change to the catalog.
//
// It distinguishes a torn tail, which is an unsynced write that a crash cut short and is safe to drop, from
// damage to data that was already synced. It can, because each record states how much of the file had been
// synced.
#pragma once

#include "platform/storage/catalog.hpp"
#include "platform/storage/frame.hpp"

namespace troupe::storage {

struct ReplayedJournal {
  Catalog catalog;
  /// The offset at which the last replayed record ends.
  std::uint64_t length = 0;
  /// How many of those bytes are known to have been synced.
  std::uint64_t synced_length = 0;
  /// The file has bytes after `length`, which should be cut off.
  bool has_torn_tail = false;
  /// Damaged records were skipped, so any change may be missing from the catalog. The caller must then write
  /// a new journal, and ignore the three fields above.
  bool is_damaged = false;
};

/// Reads the journal without modifying the disk. `damage` decides whether damage throws or is skipped.
ReplayedJournal replay_journal(Disk& disk, DamagePolicy damage);

}  // namespace troupe::storage
