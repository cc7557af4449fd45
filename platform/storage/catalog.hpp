// The catalog is the in-memory index of a gateway's state folder: which segment files each queue has, which
// of their records are live (not yet consumed), and the gateway's key-value state. The journal stores it as a
// series of changes. A record's serial is its number in its queue's order of arrival.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/storage/serial_set.hpp"

namespace troupe::storage {

/// A position in a segment file at which reading can start. Every record before `offset` has a serial below
/// `serial`.
struct SeekPoint {
  std::uint64_t serial = 0;
  std::uint64_t offset = 0;
};

/// Describes one segment: a file that holds consecutive records of one queue.
struct SegmentInfo {
  /// True if any of `serials` lies in this segment's range.
  [[nodiscard]] bool has_any_of(const SerialSet& serials) const {
    return first < end && serials.intersects(first, end);
  }
  /// Extends the segment by a record that follows all its others.
  void add_record(std::uint64_t serial, std::uint64_t offset, std::size_t frame_bytes);

  /// The number in the file's name.
  std::uint64_t number = 0;
  /// Only records with serials from `first` up to, but not including, `end` belong to the segment. Any others
  /// in the file are ignored.
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  /// The committed length of the file, in bytes.
  std::uint64_t length = 0;
  std::uint64_t last_record_offset = 0;

  // The remaining fields are not stored in the journal. Recovery rebuilds them.
  /// The file also has ignored records with serials from `end` on, so appending to it would break the order
  /// of serials.
  bool is_ended_early = false;
  /// Seek points, about one for each MiB of the file.
  std::vector<SeekPoint> index;
};

/// The stored state of one queue.
struct QueueLog {
  /// The serials of the records that are still in the queue.
  SerialSet live;
  /// Sorted by number, which also sorts them by serial.
  std::vector<SegmentInfo> segments;
  /// The segment and position at which the last read stopped, so that the next read can continue there.
  std::uint64_t cursor_segment = 0;
  SeekPoint cursor;
};

/// A change to one queue. `live` is the complete new set of live serials.
struct QueueChange {
  std::string name;
  SerialSet live;
  /// The segments that are new or have changed.
  std::vector<SegmentInfo> updated;
  /// The numbers of the segments to delete, in ascending order.
  std::vector<std::uint64_t> dropped;
};

/// The content of one journal record.
struct CatalogChange {
  [[nodiscard]] bool empty() const { return queues.empty() && values.empty(); }

  std::vector<QueueChange> queues;
  /// The values to set. An empty text removes its key.
  std::map<std::string, std::string> values;
};

/// The state that results from applying all changes in the journal. Queues are keyed by name.
struct Catalog {
  void apply(CatalogChange change);

  std::map<std::string, QueueLog> queues;
  std::map<std::string, std::string> values;
};

/// Encodes a change in the journal's format, which docs/gateway-log.md describes.
std::string encode_change(const CatalogChange& change);
/// Returns nothing if the bytes are malformed.
std::optional<CatalogChange> decode_change(std::string_view bytes);

}  // namespace troupe::storage
