// Writes the journal of a gateway's state folder. Each journal record is one change to the catalog (see
// catalog.hpp), and a commit takes effect when its record is written.
#pragma once

#include "platform/storage/catalog.hpp"
#include "platform/storage/frame.hpp"

namespace troupe::storage {

/// The name of a summary while it is being written. It is renamed to the journal once it is complete and
/// synced.
inline constexpr const char* new_journal_file = "journal.new";

/// The size of the field that starts each record: how much of the journal was known to be synced when the
/// record was written.
inline constexpr std::size_t synced_length_bytes = sizeof(std::uint64_t);

/// Appends records, and compacts the journal by replacing it with a summary: a new file that states only the
/// current catalog. It keeps some disk space reserved past the end, so that acknowledgements can still be
/// committed on a full disk.
class Journal {
 public:
  /// A summary is due once the journal exceeds `max_bytes`. Call `resume` or `replace` before anything else.
  Journal(Disk& disk, std::size_t max_bytes);

  /// Continues the existing journal: truncates it to `length`, and syncs the bytes from `synced` on.
  void resume(std::uint64_t length, std::uint64_t synced);
  /// Replaces the journal by a synced summary of `catalog`. If this throws, the journal is still usable.
  void replace(const Catalog& catalog);

  /// Appends a record, and syncs it if `sync` is set. Only a change that deletes segments (`frees_space`) may
  /// use the last of the reserved space. If this throws, call `repair`.
  void append(const CatalogChange& change, bool sync, bool frees_space);
  /// Syncs all appended records. If this throws, call `repair`.
  void sync();
  /// Durably undoes whatever a failed call wrote. Does nothing if no call has failed.
  void repair();

  /// True if the journal has grown enough to be replaced by a summary.
  [[nodiscard]] bool is_long() const { return length_ > replace_at_; }
  /// True if the last append failed and a summary might free enough space for it.
  [[nodiscard]] bool needs_summary_for_space() const { return needs_summary_for_space_; }

 private:
  void reserve_ahead(std::uint64_t end);
  void sync_up_to(std::uint64_t end);

  Disk& disk_;
  const std::string name_ = file_name(journal_number);
  const std::uint64_t max_bytes_;
  const std::uint64_t reserve_bytes_;
  std::uint64_t replace_at_;
  std::uint64_t length_ = 0;
  std::uint64_t summary_length_ = 0;
  std::uint64_t reserved_ = 0;
  /// A copy of the bytes written since the last sync. After a failed sync the kernel may discard them, so
  /// `repair` must write them again.
  std::string unsynced_;
  bool has_unsynced_change_ = false;
  bool has_unsynced_name_ = false;
  bool needs_repair_ = false;
  bool needs_summary_for_space_ = false;
};

}  // namespace troupe::storage
