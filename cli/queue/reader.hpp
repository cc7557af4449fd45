// Cuts a file or standard input into the records that become messages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "cli/queue/format.hpp"
#include "platform/os/system.hpp"

namespace troupe::cli {

/// A record is a line without its newline or, in the binary format, the whole input.
class RecordReader {
 public:
  /// The path "-" is standard input.
  RecordReader(const std::string& path, Format format);

  /// Valid until the next call. Empty at the end of the input. Throws as soon as a record outgrows a message.
  /// Calls `before_wait` before it waits for input.
  std::optional<std::string_view> next(const std::function<void()>& before_wait);

  /// The record that was read last, as in "notes.txt, line 7".
  [[nodiscard]] std::string location() const;

 private:
  void read_more(const std::function<void()>& before_wait);

  std::string name_;
  FileDescriptor file_;
  Format format_;
  std::string buffer_;
  std::size_t start_ = 0;
  std::uint64_t records_ = 0;
  bool ended_ = false;
};

}  // namespace troupe::cli
