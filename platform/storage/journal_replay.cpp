#include "platform/storage/journal_replay.hpp"

#include <algorithm>
#include <cstring>

#include "platform/storage/journal.hpp"

namespace troupe::storage {
namespace {

/// Returns the greatest synced length that any valid record states, including records that follow a damaged
/// one.
std::uint64_t proven_synced_length(LogFrameReader& frames) {
  // A journal is synced with at least one record before it is renamed into place, so its first record is
  // never torn.
  std::uint64_t proven = file_header_bytes + 1;
  std::optional<std::uint64_t> offset = file_header_bytes;
  while (offset) {
    const auto content = frames.frame_at(*offset);
    if (!content) {
      offset = frames.find_frame_after(*offset);
      continue;
    }
    std::uint64_t synced = 0;
    if (content->size() >= sizeof synced) std::memcpy(&synced, content->data(), sizeof synced);
    proven = std::max(proven, synced);
    *offset += frame_header_bytes + content->size();
  }
  return proven;
}

}  // namespace

ReplayedJournal replay_journal(Disk& disk, DamagePolicy damage) {
  ReplayedJournal journal;
  const auto report = [&](std::uint64_t offset, std::string_view what) {
    damage.report(disk, journal_number, offset, what);
    journal.is_damaged = true;
  };
  const std::uint64_t size = disk.size(file_name(journal_number));
  ScratchBuffer buffer;
  LogFrameReader frames(disk, journal_number, size, UINT32_MAX, buffer);
  if (!frames.has_valid_header()) report(0, "the file's header is wrong");

  const std::uint64_t synced = proven_synced_length(frames);
  std::uint64_t offset = file_header_bytes;
  while (true) {
    if (const auto content = frames.frame_at(offset)) {
      auto change = decode_change(content->substr(std::min(synced_length_bytes, content->size())));
      if (change) {
        journal.catalog.apply(std::move(*change));
      } else {
        report(offset, "a record is malformed");
      }
      offset += frame_header_bytes + content->size();
      continue;
    }
    if (offset >= synced) break;
    report(offset, "a record has a wrong checksum or is cut short");
    const auto next = frames.find_frame_after(offset);
    if (!next) return journal;
    offset = *next;
  }
  journal.length = offset;
  journal.synced_length = synced;
  journal.has_torn_tail = offset < size;
  return journal;
}

}  // namespace troupe::storage
