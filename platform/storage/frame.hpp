// The format of the files in which a gateway, Troupe's message broker, stores its queues. Together they are
// its "log": segment files hold the messages, and one journal says which messages are still queued.
//
// Each file is a header with a version, followed by frames. A frame here is a length, checksums and some
// content, and is unrelated to the frames on a link between ranks. docs/gateway-log.md has the byte layout.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "platform/storage/disk.hpp"

namespace troupe::storage {

static_assert(std::endian::native == std::endian::little,
              "the log's numbers are stored as they lie in memory");

inline constexpr std::uint32_t log_version = 1;
inline constexpr std::size_t file_header_bytes = 16;
inline constexpr std::size_t frame_header_bytes = 16;

/// Files are identified by number, which is the `number` parameter below. The journal is file 0, and segments
/// count from 1.
inline constexpr std::uint64_t journal_number = 0;

std::string file_name(std::uint64_t number);
/// Returns the number in a segment's file name, or nothing if the name is not a segment's.
std::optional<std::uint64_t> segment_number(const std::string& file);

/// Returns the bytes with which the file starts.
std::string file_header(std::uint64_t number, std::uint32_t version = log_version);

/// Fills in the first `frame_header_bytes` of `frame`, whose content must already follow them. The checksums
/// cover the file's number and the frame's `offset` in that file. So if a message happens to contain a copy
/// of a log file, `find_frame_after` does not mistake that copy for real frames.
void seal_frame(std::span<char> frame, std::uint64_t number, std::uint64_t offset);
/// Returns a complete frame with this content, to be written at `offset`.
std::string make_frame(std::string_view content, std::uint64_t number, std::uint64_t offset);

/// Decides what happens when a file is corrupt. `report` throws, or only logs a warning if `skip` is set.
struct DamagePolicy {
  void report(const Disk& disk, std::uint64_t number, std::uint64_t offset, std::string_view what) const;

  bool skip = false;
};

/// An uninitialised buffer that is reused between calls, to avoid allocating for each one.
class ScratchBuffer {
 public:
  [[nodiscard]] char* data() const { return data_.get(); }
  /// Ensures a capacity of at least `bytes`, preserving the first `kept` bytes.
  void grow(std::size_t bytes, std::size_t kept);
  /// Frees the memory if a large message made the buffer unusually big.
  void trim();

 private:
  std::unique_ptr<char[]> data_;
  std::size_t capacity_ = 0;
};

/// Reads and validates the frames of one file. It reads one page at first and doubles its read-ahead as it
/// goes, so that short reads are cheap and long ones are fast.
class LogFrameReader {
 public:
  /// Ignores the file beyond offset `end`, and treats a frame with more than `max_content` bytes as invalid.
  /// `disk` and `buffer` must outlive the reader, and nothing else may use `buffer` meanwhile.
  LogFrameReader(Disk& disk, std::uint64_t number, std::uint64_t end, std::size_t max_content,
                 ScratchBuffer& buffer);

  /// Returns false if the file header is damaged. Throws if the file has a later format version.
  bool has_valid_header();
  /// Returns the content of the frame at `offset`, or nothing if no valid frame is there. The view is valid
  /// until the next call.
  std::optional<std::string_view> frame_at(std::uint64_t offset);
  /// Returns the offset of the first valid frame after `offset`, if there is one. It tries every byte
  /// position, to find where to resume after damage.
  std::optional<std::uint64_t> find_frame_after(std::uint64_t offset);

 private:
  /// Returns null if the file ends before `count` bytes.
  const char* bytes_at(std::uint64_t offset, std::size_t count);

  Disk& disk_;
  std::uint64_t number_;
  std::string name_;
  std::uint64_t end_;
  std::size_t max_content_;
  ScratchBuffer& buffer_;
  /// `buffer_` holds `buffered_` bytes of the file, from this offset on.
  std::uint64_t buffer_offset_ = 0;
  std::size_t buffered_ = 0;
  std::size_t read_ahead_ = 4096;
};

}  // namespace troupe::storage
