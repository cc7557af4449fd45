// Appends the records of a commit to segment files, and takes them back if the commit fails.
#pragma once

#include <span>

#include "platform/storage/catalog.hpp"
#include "platform/storage/frame.hpp"
#include "platform/storage/state_folder.hpp"

namespace troupe::storage {

class SegmentWriter {
 public:
  SegmentWriter(Disk& disk, std::size_t segment_bytes, std::uint64_t next_number)
      : disk_(disk), segment_bytes_(segment_bytes), next_number_(next_number) {}

  /// Appends to `newest`, unless that is null or full, and then to new segments. Adds each segment that it
  /// wrote to `updated`.
  void append(const std::string& queue, const SegmentInfo* newest, std::span<const NewRecord> records,
              std::vector<SegmentInfo>& updated);
  /// Makes all that was appended survive a power cut.
  void sync();

  /// The journal now has what was appended.
  void keep() { touched_.clear(); }
  /// Takes back what was appended since `keep`. If it throws, it can be called again.
  void undo();

 private:
  struct Touched {
    std::uint64_t number = 0;
    /// 0 for a new file.
    std::uint64_t old_length = 0;
  };

  SegmentInfo start_segment(const std::string& queue);
  void buffer_record(SegmentInfo& segment, const NewRecord& record);
  void buffer_bytes(const void* bytes, std::size_t count);
  void flush(const SegmentInfo& segment);

  Disk& disk_;
  std::size_t segment_bytes_;
  std::uint64_t next_number_;
  std::vector<Touched> touched_;
  ScratchBuffer buffer_;
  std::size_t buffered_ = 0;
};

}  // namespace troupe::storage
