// Writes the journal, the one file whose records decide what is committed.
#pragma once

#include "platform/storage/catalog.hpp"
#include "platform/storage/frame.hpp"

namespace troupe::storage {

/// A summary has this name until it is whole and synced.
inline constexpr const char* new_journal_file = "journal.new";

/// A record starts with the length of the journal that was known to be synced when the record was written.
inline constexpr std::size_t synced_length_bytes = sizeof(std::uint64_t);

class Journal {
 public:
  /// `resume` or `replace` must come first.
  Journal(Disk& disk, std::size_t max_bytes);

  /// Goes on after the first `length` bytes of the journal that is there, and syncs those past `synced`.
  void resume(std::uint64_t length, std::uint64_t synced);
  /// Replaces the journal by a summary of the catalog, which is synced. If it throws, appending may go on.
  void replace(const Catalog& catalog);

  /// Only an append that `frees_space` may use the last of the reserve. If it throws, `repair` must follow.
  void append(const CatalogChange& change, bool sync, bool frees_space);
  /// If it throws, `repair` must follow.
  void sync();
  /// Takes back what a failed call wrote, for good. Does nothing if no call has failed.
  void repair();

  /// True if it is time for a summary.
  [[nodiscard]] bool is_long() const { return length_ > replace_at_; }
  /// True if an append has failed that a summary might make room for.
  [[nodiscard]] bool is_cramped() const { return cramped_; }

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
  /// The bytes since the last sync. A failed sync may drop them from the kernel's care, so `repair` needs
  /// them.
  std::string unsynced_;
  bool has_unsynced_change_ = false;
  bool has_unsynced_name_ = false;
  bool needs_repair_ = false;
  bool cramped_ = false;
};

}  // namespace troupe::storage
