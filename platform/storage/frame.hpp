// What the journal and the segments share: a header with a version, and then frames with checksums.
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

/// Segments are numbered from 1, and the journal is file 0.
inline constexpr std::uint64_t journal_number = 0;

std::string file_name(std::uint64_t number);
/// Gives nothing for a file that is not a segment.
std::optional<std::uint64_t> segment_number(const std::string& file);

std::string file_header(std::uint64_t number, std::uint32_t version = log_version);

/// Fills in the header of a frame whose content is already in place. Its checksums cover the file's number
/// and the frame's offset, so a payload that holds a copy of a log is never taken for the log itself.
void seal_frame(std::span<char> frame, std::uint64_t number, std::uint64_t offset);
std::string make_frame(std::string_view content, std::uint64_t number, std::uint64_t offset);

/// Throws at damage, or logs it if the operator chose to skip damage.
struct DamagePolicy {
  void report(const Disk& disk, std::uint64_t number, std::uint64_t offset, std::string_view what) const;

  bool skip = false;
};

/// Memory that is kept from one call to the next, and is not cleared.
class ScratchBuffer {
 public:
  [[nodiscard]] char* data() const { return data_.get(); }
  /// Makes room for `bytes`, and keeps the first `kept`.
  void grow(std::size_t bytes, std::size_t kept);
  /// Frees the memory if a large message made it grow.
  void trim();

 private:
  std::unique_ptr<char[]> data_;
  std::size_t capacity_ = 0;
};

/// Reads a page at first and more as it goes on, so that a short read is cheap and a long one is fast.
class LogFrameReader {
 public:
  /// Ignores what lies past `end`, and takes no frame with more than `max_content` bytes for valid.
  LogFrameReader(Disk& disk, std::uint64_t number, std::uint64_t end, std::size_t max_content,
                 ScratchBuffer& buffer);

  /// False if the header is damaged. Throws if the file is of a later version.
  bool has_valid_header();
  /// The content of the frame at `offset`, if a valid one is there. It lasts until the next call.
  std::optional<std::string_view> frame_at(std::uint64_t offset);
  /// The offset of the first valid frame after `offset`, if there is one.
  std::optional<std::uint64_t> find_frame_after(std::uint64_t offset);

 private:
  /// Null if the file ends too early.
  const char* bytes_at(std::uint64_t offset, std::size_t count);

  Disk& disk_;
  std::uint64_t number_;
  std::string name_;
  std::uint64_t end_;
  std::size_t max_content_;
  ScratchBuffer& buffer_;
  std::uint64_t buffer_offset_ = 0;
  std::size_t buffered_ = 0;
  std::size_t read_ahead_ = 4096;
};

}  // namespace troupe::storage
