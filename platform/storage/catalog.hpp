// What the journal knows: each queue's segments and live entries, and the gateway's values.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/storage/serial_set.hpp"

namespace troupe::storage {

/// A place to start reading: every record before `offset` has a serial below `serial`.
struct SeekPoint {
  std::uint64_t serial = 0;
  std::uint64_t offset = 0;
};

struct SegmentInfo {
  [[nodiscard]] bool has_any_of(const SerialSet& serials) const {
    return first < end && serials.intersects(first, end);
  }
  /// Takes note of the record that was written or found after all the others.
  void add_record(std::uint64_t serial, std::uint64_t offset, std::size_t frame_bytes);

  std::uint64_t number = 0;
  /// Its records count if their serials are from `first` up to, but not including, `end`.
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  /// The bytes of the file that are committed.
  std::uint64_t length = 0;
  std::uint64_t last_record_offset = 0;

  // The rest is not stored, but rebuilt by recovery.
  /// It has records with serials from `end` on, so nothing can be appended in order.
  bool is_ended_early = false;
  /// About one point for each MiB.
  std::vector<SeekPoint> index;
};

struct QueueLog {
  SerialSet live;
  /// In order of number, which is also the order of serial.
  std::vector<SegmentInfo> segments;
  /// Where the last read stopped.
  std::uint64_t cursor_segment = 0;
  SeekPoint cursor;
};

struct QueueChange {
  std::string name;
  SerialSet live;
  /// The segments that are new or have changed.
  std::vector<SegmentInfo> updated;
  /// The numbers of the segments that go, in order.
  std::vector<std::uint64_t> dropped;
};

/// The content of one journal record.
struct CatalogChange {
  [[nodiscard]] bool empty() const { return queues.empty() && values.empty(); }

  std::vector<QueueChange> queues;
  /// An empty text removes its key.
  std::map<std::string, std::string> values;
};

struct Catalog {
  void apply(CatalogChange change);

  std::map<std::string, QueueLog> queues;
  std::map<std::string, std::string> values;
};

std::string encode_change(const CatalogChange& change);
/// Gives nothing if the bytes are malformed.
std::optional<CatalogChange> decode_change(std::string_view bytes);

}  // namespace troupe::storage
