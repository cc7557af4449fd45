#include "platform/storage/journal.hpp"

#include <algorithm>
#include <cerrno>

#include "platform/storage/best_effort.hpp"

namespace troupe::storage {
namespace {

std::string journal_record(std::uint64_t synced, std::string_view change, std::uint64_t offset) {
  if (change.size() > UINT32_MAX - synced_length_bytes) {
    throw Error(ErrorCode::limit, "a change to the gateway's state must be smaller than 4 GiB");
  }
  std::string frame(frame_header_bytes, '\0');
  frame.append(reinterpret_cast<const char*>(&synced), sizeof synced).append(change);
  seal_frame(frame, journal_number, offset);
  return frame;
}

// Each queue and each value gets its own record, so that damage to one record does not lose the others.
std::string summary_of(const Catalog& catalog) {
  std::vector<std::string> changes;
  changes.reserve(catalog.queues.size() + catalog.values.size() + 1);
  for (const auto& [name, queue] : catalog.queues) {
    changes.push_back(encode_change(
        {.queues = {{.name = name, .live = queue.live, .updated = queue.segments, .dropped = {}}},
         .values = {}}));
  }
  for (const auto& value : catalog.values)
    changes.push_back(encode_change({.queues = {}, .values = {value}}));
  changes.push_back(encode_change({}));

  // The file is synced before it becomes the journal, so every record can claim the whole file as synced.
  std::uint64_t length = file_header_bytes;
  for (const std::string& change : changes)
    length += frame_header_bytes + synced_length_bytes + change.size();
  std::string summary = file_header(journal_number);
  for (const std::string& change : changes) summary += journal_record(length, change, summary.size());
  return summary;
}

}  // namespace

Journal::Journal(Disk& disk, std::size_t max_bytes)
    : disk_(disk),
      max_bytes_(max_bytes),
      reserve_bytes_(std::clamp<std::uint64_t>(max_bytes / 4, 8192, 1U << 20)),
      replace_at_(max_bytes) {}

void Journal::resume(std::uint64_t length, std::uint64_t synced) {
  if (disk_.size(name_) > length) disk_.truncate(name_, length);
  length_ = length;
  reserve_ahead(length_);
  // If a sync failed in the previous run, these bytes may be readable from the page cache, yet reach the disk
  // only if they are written again.
  unsynced_.resize(length - synced);
  unsynced_.resize(disk_.read(name_, synced, unsynced_));
  disk_.write(name_, synced, unsynced_);
  // The previous run may have died between renaming the journal and syncing the folder.
  has_unsynced_name_ = true;
  sync_up_to(length_);
}

void Journal::replace(const Catalog& catalog) {
  const std::string summary = summary_of(catalog);
  needs_summary_for_space_ = false;
  try {
    disk_.create(new_journal_file);
    disk_.write(new_journal_file, 0, summary);
    disk_.sync(new_journal_file);
    disk_.rename(new_journal_file, name_);
  } catch (...) {
    replace_at_ = length_ + max_bytes_ / 4;
    best_effort([&] { disk_.remove(new_journal_file); });
    throw;
  }
  length_ = summary_length_ = summary.size();
  // Allow twice the summary's length, so that a large summary is not rewritten at every commit.
  replace_at_ = std::max(max_bytes_, 2 * length_);
  reserved_ = 0;
  unsynced_.clear();
  needs_repair_ = has_unsynced_change_ = false;
  has_unsynced_name_ = true;
  reserve_ahead(length_);
  disk_.sync_folder();
  has_unsynced_name_ = false;
}

void Journal::append(const CatalogChange& change, bool sync, bool frees_space) {
  const std::string record = journal_record(length_ - unsynced_.size(), encode_change(change), length_);
  const std::uint64_t end = length_ + record.size();
  needs_summary_for_space_ = length_ > 2 * summary_length_;
  reserve_ahead(end);
  // Keep the last eighth of the reserve for commits that free a segment. Otherwise acknowledgements from slow
  // consumers could use it up, and the commit that frees space could never be written.
  const std::uint64_t needed = end + reserve_bytes_ / 8;
  if (!frees_space && reserved_ < needed && !disk_.reserve(name_, needed)) {
    throw disk_failure("write", disk_.path_of(name_), ENOSPC);
  }

  needs_repair_ = true;
  disk_.write(name_, length_, record);
  // Also sync when `unsynced_` grows large, so that it stays bounded even if no summary can be written.
  if (sync || unsynced_.size() > max_bytes_) {
    sync_up_to(end);
  } else {
    unsynced_ += record;
    length_ = end;
    has_unsynced_change_ = true;
    needs_repair_ = false;
  }
  needs_summary_for_space_ = false;
}

void Journal::sync() {
  if (has_unsynced_change_ || has_unsynced_name_) sync_up_to(length_);
}

void Journal::repair() {
  if (!needs_repair_) return;
  if (disk_.size(name_) > length_) {
    reserved_ = 0;
    disk_.truncate(name_, length_);
    reserve_ahead(length_);
  }
  disk_.write(name_, length_ - unsynced_.size(), unsynced_);
  disk_.sync(name_);
  unsynced_.clear();
  needs_repair_ = has_unsynced_change_ = false;
}

void Journal::reserve_ahead(std::uint64_t end) {
  if (reserved_ < end + reserve_bytes_ / 2 && disk_.reserve(name_, end + reserve_bytes_)) {
    reserved_ = end + reserve_bytes_;
  }
}

void Journal::sync_up_to(std::uint64_t end) {
  needs_repair_ = true;
  disk_.sync(name_);
  if (has_unsynced_name_) disk_.sync_folder();
  length_ = end;
  unsynced_.clear();
  has_unsynced_change_ = has_unsynced_name_ = false;

  // Append an empty record that states the new synced length. With it, recovery can tell damage in the synced
  // part from a torn write.
  needs_repair_ = !best_effort([&] {
    std::string mark = journal_record(length_, encode_change({}), length_);
    disk_.write(name_, length_, mark);
    length_ += mark.size();
    unsynced_ = std::move(mark);
  });
}

}  // namespace troupe::storage
