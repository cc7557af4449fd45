// Writes the segment files in which a gateway, Troupe's message broker, stores its queues. A segment holds
// consecutive records (messages) of one queue. New records count only once the journal, a separate file,
// lists them. StateFolder uses both to make a commit: an atomic update of several queues.
#pragma once

#include <span>

#include "platform/storage/catalog.hpp"
#include "platform/storage/frame.hpp"
#include "platform/storage/state_folder.hpp"

namespace troupe::storage {

/// Appends the records of one commit at a time. Call `append` for each queue and then `sync`. Once the
/// journal has recorded the commit, call `keep`; if any step fails, call `undo`.
class SegmentWriter {
 public:
  /// A segment is full once it has `segment_bytes`. New segments are numbered from `next_number`. `disk` must
  /// outlive the writer.
  SegmentWriter(Disk& disk, std::size_t segment_bytes, std::uint64_t next_number)
      : disk_(disk), segment_bytes_(segment_bytes), next_number_(next_number) {}

  /// Appends `records` to `newest`, the last segment of the queue that is named `queue`. It starts a new
  /// segment if `newest` is null, and whenever one is full. For each segment that it wrote to, it adds a new
  /// description to `updated`, which the caller puts in the journal.
  void append(const std::string& queue, const SegmentInfo* newest, std::span<const NewRecord> records,
              std::vector<SegmentInfo>& updated);
  /// Syncs everything that was appended, so that it survives a power cut.
  void sync();

  /// Makes the appended records final, so that `undo` no longer removes them.
  void keep() { touched_.clear(); }
  /// Removes everything that was appended since the last `keep`. If this throws, it may be called again.
  void undo();

 private:
  /// A file that the current commit has written to.
  struct Touched {
    std::uint64_t number = 0;
    /// The length to which `undo` truncates the file, or 0 for a new file, which `undo` removes.
    std::uint64_t old_length = 0;
  };

  SegmentInfo start_segment(const std::string& queue);
  void buffer_record(SegmentInfo& segment, const NewRecord& record);
  void buffer_bytes(const void* bytes, std::size_t count);
  /// Writes the buffered bytes, which `segment.length` already includes, to the end of the segment's file.
  void flush(const SegmentInfo& segment);

  Disk& disk_;
  std::size_t segment_bytes_;
  std::uint64_t next_number_;
  std::vector<Touched> touched_;
  ScratchBuffer buffer_;
  std::size_t buffered_ = 0;
};

}  // namespace troupe::storage
