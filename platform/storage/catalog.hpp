// The catalog is the in-memory index of the folder in which a gateway, Troupe's message broker, stores its
// queues (see state_folder.hpp). Each message is a record in a segment file, and has a serial: its number in
// its queue's order of arrival. The catalog says which segments each queue has, and which records are live
// (not yet consumed). It also holds the gateway's other state, as keys and values.
//
// On disk, a file called the journal stores the catalog as a series of changes.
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
  /// Extends the segment by a record that follows all its others. The record starts at `offset` in the file,
  /// and takes `frame_bytes` there, including its length and checksums.
  void add_record(std::uint64_t serial, std::uint64_t offset, std::size_t frame_bytes);

  /// The number in the file's name.
  std::uint64_t number = 0;
  /// Only records with serials from `first` up to, but not including, `end` belong to the segment. Any others
  /// in the file are ignored.
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  /// The length of the file in bytes, as far as the journal has recorded it. Recovery cuts off anything
  /// beyond.
  std::uint64_t length = 0;
  /// Where the last record starts. With it, recovery can tell a file that lacks only that record from worse
  /// damage.
  std::uint64_t last_record_offset = 0;

  /// The file also has ignored records with serials from `end` on, because the gateway reused those serials
  /// after a restart. Appending to it would break the order of serials.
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
  /// The number of the segment in which the last read stopped, or 0. The next read can continue at `cursor`.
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

/// One atomic change to the catalog, which is one entry in the journal.
struct CatalogChange {
  [[nodiscard]] bool empty() const { return queues.empty() && values.empty(); }

  std::vector<QueueChange> queues;
  /// The values to set. An empty text removes its key.
  std::map<std::string, std::string> values;
};

/// The state that results from applying all changes in the journal. Queues are keyed by name.
struct Catalog {
  /// Applies the change. A queue that is left with no live record and no segment is removed.
  void apply(CatalogChange change);

  std::map<std::string, QueueLog> queues;
  std::map<std::string, std::string> values;
};

/// Encodes a change in the journal's format, which docs/gateway-log.md describes.
std::string encode_change(const CatalogChange& change);
/// Returns nothing if the bytes are malformed.
std::optional<CatalogChange> decode_change(std::string_view bytes);

}  // namespace troupe::storage
