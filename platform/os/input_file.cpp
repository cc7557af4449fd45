#include "platform/os/input_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "platform/text/quantity.hpp"

namespace troupe {

InputFile::InputFile(std::string_view kind, const std::string& path)
    : name_(fmt::format("{} {}", kind, path)), file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY)) {
  if (!file_) fail_with(errno);
}

std::string InputFile::read(std::size_t max_bytes) {
  std::string text;
  std::string block(64U << 10, '\0');
  while (text.size() <= max_bytes) {
    const long bytes = ::read(file_.get(), block.data(), block.size());
    if (bytes == 0) {
      // Appending may have left the string with twice the capacity that it needs. Free that before the caller
      // parses it.
      text.shrink_to_fit();
      return text;
    }
    if (bytes < 0 && errno != EINTR) fail_with(errno);
    if (bytes > 0) text.append(block, 0, bytes);
  }
  refuse("it is larger than " + format_quantity(static_cast<double>(max_bytes), Unit::bytes));
}

void InputFile::refuse(std::string_view why) const {
  throw Error(ErrorCode::invalid_argument, fmt::format("{}: {}", name_, why));
}

void InputFile::fail_with(int error_number) const {
  throw Error(ErrorCode::invalid_argument, system_failure("read the " + name_, error_number).what());
}

}  // namespace troupe
