// Reads the segment files in which a gateway, Troupe's message broker, stores its queues. A segment starts
// with the name of one queue, and then has consecutive records (messages) of that queue, each in a frame with
// a length and checksums. A record's serial is its number in the queue's order of arrival.
#pragma once

#include "platform/storage/catalog.hpp"
#include "platform/storage/frame.hpp"
#include "platform/storage/state_folder.hpp"

namespace troupe::storage {

/// True if the record's lengths and serial are within the format's limits.
bool is_storable(const RecordHeader& header);

/// A record that was read from a segment. `offset` and `frame_bytes` locate its frame in the file.
struct StoredRecord {
  RecordHeader header;
  const std::byte* body = nullptr;
  std::uint64_t offset = 0;
  std::size_t frame_bytes = 0;
};

/// Iterates over the records in the first `length` bytes of segment `number`. Corrupt records are reported to
/// `damage`, which throws or lets the reader skip them. Call `read_start` or `seek` before `next`. `disk` and
/// `buffer` must outlive the reader.
class SegmentReader {
 public:
  SegmentReader(Disk& disk, std::uint64_t number, std::uint64_t length, DamagePolicy damage,
                ScratchBuffer& buffer);

  /// Checks the file's header, and returns the name of the segment's queue, or nothing if the name is
  /// damaged.
  std::optional<std::string> read_start();
  /// `point` comes from `position`, or from the segment's `SegmentInfo::index`.
  void seek(SeekPoint point) { position_ = point; }
  [[nodiscard]] SeekPoint position() const { return position_; }

  /// Returns the next valid record, or null at the end. The record is valid until the next call.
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

/// A read stops once it has returned this many records, or this many bytes of record bodies.
struct ReadLimits {
  std::size_t max_records = 0;
  std::size_t max_bytes = 0;
};

/// Implements StateFolder::read. Passes the queue's records whose serials are in `wanted` to `on_record`, in
/// order, until it reaches `limits`. Returns the serial at which to continue: every wanted record below it
/// was passed on or skipped as damaged. `wanted` must not be empty. Saves its position in `queue`, so that
/// the next read need not search.
std::uint64_t read_queue(Disk& disk, QueueLog& queue, const SerialSet& wanted, ReadLimits limits,
                         DamagePolicy damage, ScratchBuffer& buffer, const OnRecord& on_record);

}  // namespace troupe::storage
