#include "platform/storage/frame.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "platform/hash/checksum.hpp"
#include "platform/os/log.hpp"
#include "platform/text/printable.hpp"

namespace troupe::storage {
namespace {

constexpr std::size_t max_read_ahead = std::size_t{256} << 10;
constexpr std::size_t max_kept_scratch = std::size_t{4} << 20;

struct FileHeader {
  std::array<char, 8> magic;
  std::uint32_t version;
  std::uint32_t check;
};

struct LogFrameHeader {
  std::uint32_t length;
  /// A hash of the length and the frame's position. It lets a search for the next valid frame reject a false
  /// length without reading that many bytes.
  std::uint32_t length_check;
  std::uint64_t checksum;
};

static_assert(sizeof(FileHeader) == file_header_bytes && sizeof(LogFrameHeader) == frame_header_bytes);

std::uint64_t position_hash(std::uint64_t number, std::uint64_t offset, std::uint64_t length) {
  const std::array position{number, offset, length};
  return checksum(std::as_bytes(std::span(position)));
}

std::uint64_t frame_checksum(std::string_view content, std::uint64_t position) {
  return checksum(std::as_bytes(std::span(content))) ^ position;
}

}  // namespace

std::string file_name(std::uint64_t number) {
  return number == journal_number ? "journal" : fmt::format("{:012}.segment", number);
}

std::optional<std::uint64_t> segment_number(const std::string& file) {
  std::uint64_t number = journal_number;
  std::from_chars(file.data(), file.data() + file.size(), number);
  if (number == journal_number || number > INT64_MAX || file_name(number) != file) return std::nullopt;
  return number;
}

std::string file_header(std::uint64_t number, std::uint32_t version) {
  FileHeader header{.magic = {}, .version = version, .check = 0};
  std::memcpy(header.magic.data(), number == journal_number ? "TroupeJn" : "TroupeSg", header.magic.size());
  header.check = static_cast<std::uint32_t>(
      checksum(std::as_bytes(std::span(&header, 1)).first(offsetof(FileHeader, check))));
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

void seal_frame(std::span<char> frame, std::uint64_t number, std::uint64_t offset) {
  const std::string_view content(frame.data() + frame_header_bytes, frame.size() - frame_header_bytes);
  const std::uint64_t position = position_hash(number, offset, content.size());
  const LogFrameHeader header{.length = static_cast<std::uint32_t>(content.size()),
                              .length_check = static_cast<std::uint32_t>(position),
                              .checksum = frame_checksum(content, position)};
  std::memcpy(frame.data(), &header, sizeof header);
}

std::string make_frame(std::string_view content, std::uint64_t number, std::uint64_t offset) {
  std::string frame(frame_header_bytes, '\0');
  frame += content;
  seal_frame(frame, number, offset);
  return frame;
}

void DamagePolicy::report(const Disk& disk, std::uint64_t number, std::uint64_t offset,
                          std::string_view what) const {
  const std::string text =
      fmt::format("{} is damaged at offset {}: {}", printable(disk.path_of(file_name(number))), offset, what);
  if (!skip) {
    throw Error(ErrorCode::invalid_argument,
                text + R"(. To go on without what is damaged, set "on_damage": "skip" in the gateway file)");
  }
  log(LogLevel::warn, text + R"(. Going on without what is damaged, since "on_damage" is "skip")");
}

void ScratchBuffer::grow(std::size_t bytes, std::size_t kept) {
  if (bytes <= capacity_) return;
  const std::size_t capacity = std::max(bytes, std::min(2 * capacity_, max_kept_scratch));
  auto larger = std::make_unique_for_overwrite<char[]>(capacity);
  std::copy_n(data_.get(), kept, larger.get());
  data_ = std::move(larger);
  capacity_ = capacity;
}

void ScratchBuffer::trim() {
  if (capacity_ > max_kept_scratch) *this = {};
}

LogFrameReader::LogFrameReader(Disk& disk, std::uint64_t number, std::uint64_t end, std::size_t max_content,
                               ScratchBuffer& buffer)
    : disk_(disk),
      number_(number),
      name_(file_name(number)),
      end_(end),
      max_content_(max_content),
      buffer_(buffer) {}

bool LogFrameReader::has_valid_header() {
  const char* bytes = bytes_at(0, file_header_bytes);
  if (bytes == nullptr) return false;
  FileHeader header{};
  std::memcpy(&header, bytes, sizeof header);
  if (std::string_view(bytes, sizeof header) != file_header(number_, header.version)) return false;
  if (header.version > log_version) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("{} has format version {}, and this release reads only version {}: upgrade Troupe",
                    printable(disk_.path_of(name_)), header.version, log_version));
  }
  return header.version == log_version;
}

std::optional<std::string_view> LogFrameReader::frame_at(std::uint64_t offset) {
  const char* bytes = bytes_at(offset, frame_header_bytes);
  if (bytes == nullptr) return std::nullopt;
  LogFrameHeader header{};
  std::memcpy(&header, bytes, sizeof header);
  if (header.length > max_content_) return std::nullopt;
  const std::uint64_t position = position_hash(number_, offset, header.length);
  if (header.length_check != static_cast<std::uint32_t>(position)) return std::nullopt;
  bytes = bytes_at(offset, frame_header_bytes + header.length);
  if (bytes == nullptr) return std::nullopt;
  const std::string_view content(bytes + frame_header_bytes, header.length);
  if (header.checksum != frame_checksum(content, position)) return std::nullopt;
  return content;
}

std::optional<std::uint64_t> LogFrameReader::find_frame_after(std::uint64_t offset) {
  while (++offset < end_) {
    if (frame_at(offset)) return offset;
  }
  return std::nullopt;
}

const char* LogFrameReader::bytes_at(std::uint64_t offset, std::size_t count) {
  if (offset > end_ || count > end_ - offset) return nullptr;
  const bool starts_in_buffer = offset >= buffer_offset_ && offset - buffer_offset_ < buffered_;
  const std::size_t kept = starts_in_buffer ? buffered_ - (offset - buffer_offset_) : 0;
  if (kept >= count) return buffer_.data() + (offset - buffer_offset_);

  if (kept > 0) std::memmove(buffer_.data(), buffer_.data() + (offset - buffer_offset_), kept);
  // For a large frame, read only the next frame's header beyond it, so that no payload has to be moved within
  // the buffer later.
  const std::size_t wanted = std::min(std::max(count + frame_header_bytes, read_ahead_), end_ - offset);
  read_ahead_ = std::min(2 * read_ahead_, max_read_ahead);
  buffer_.grow(wanted, kept);
  buffer_offset_ = offset;
  buffered_ = kept + disk_.read(name_, offset + kept, {buffer_.data() + kept, wanted - kept});
  if (buffered_ < wanted) end_ = offset + buffered_;
  return buffered_ >= count ? buffer_.data() : nullptr;
}

}  // namespace troupe::storage
