// Reads a file that the user named, with a limit on its size, because the path may lead to a pipe or device
// that never ends.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "platform/os/system.hpp"

namespace troupe {

/// A file that is open for reading. Every failure is an invalid_argument error that names the file.
class InputFile {
 public:
  /// Opens the file. `kind` names the sort of file in errors, for example "rank table".
  InputFile(std::string_view kind, const std::string& path);

  /// Returns the whole content. Throws as soon as more than `max_bytes` have been read.
  std::string read(std::size_t max_bytes);

  /// The kind and the path, for use in error messages.
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int descriptor() const { return file_.get(); }
  /// Throws an error that gives the file's name and `why`.
  [[noreturn]] void refuse(std::string_view why) const;

 private:
  [[noreturn]] void fail_with(int error_number) const;

  std::string name_;
  FileDescriptor file_;
};

}  // namespace troupe
