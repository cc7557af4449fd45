// Reads the records of segment files.
#pragma once

#include "platform/storage/catalog.hpp"
#include "platform/storage/frame.hpp"
#include "platform/storage/state_folder.hpp"

namespace troupe::storage {

/// True if the record's lengths and serial are within the format's limits.
bool is_storable(const RecordHeader& header);

struct StoredRecord {
  RecordHeader header;
  const std::byte* body = nullptr;
  std::uint64_t offset = 0;
  std::size_t frame_bytes = 0;
};

/// Walks through one segment's first `length` bytes. `read_start` or `seek` must come first.
class SegmentReader {
 public:
  SegmentReader(Disk& disk, std::uint64_t number, std::uint64_t length, DamagePolicy damage,
                ScratchBuffer& buffer);

  /// Checks the file's header, and gives the name of its queue unless that is damaged.
  std::optional<std::string> read_start();
  void seek(SeekPoint point) { position_ = point; }
  [[nodiscard]] SeekPoint position() const { return position_; }

  /// The next valid record, which lasts until the next call, or null at the end.
  const StoredRecord* next();

 private:
  void skip_damage(std::string_view what);

  Disk& disk_;
  std::uint64_t number_;
  std::uint64_t length_;
  DamagePolicy damage_;
  LogFrameReader frames_;
  SeekPoint position_;
  StoredRecord record_;
};

struct ReadLimits {
  std::size_t max_records = 0;
  std::size_t max_bytes = 0;
};

/// Does StateFolder::read for one queue, and moves that queue's cursor.
std::uint64_t read_queue(Disk& disk, QueueLog& queue, const SerialSet& wanted, ReadLimits limits,
                         DamagePolicy damage, ScratchBuffer& buffer, const OnRecord& on_record);

}  // namespace troupe::storage
