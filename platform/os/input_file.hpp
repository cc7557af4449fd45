// Reads a file that the user named, which may be a pipe or a device that never ends.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "platform/os/system.hpp"

namespace troupe {

/// Every failure is an invalid_argument error that names the file.
class InputFile {
 public:
  /// `kind` is what the file should be, such as "rank table".
  InputFile(std::string_view kind, const std::string& path);

  /// The whole file. Stops reading and throws as soon as it has more than `max_bytes`.
  std::string read(std::size_t max_bytes);

  /// The kind and the path, for messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[noreturn]] void refuse(std::string_view why) const;

 private:
  [[noreturn]] void fail_with(int error_number) const;

  std::string name_;
  FileDescriptor file_;
};

}  // namespace troupe
