#include "platform/settings/secret_file.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/os/input_file.hpp"
#include "platform/text/file_limits.hpp"

namespace troupe {
namespace {

// Anyone who can write the file could replace the secret with one that they know. Checking the open
// descriptor instead of the path ensures that the file checked is the file that was read.
void check_writers(const InputFile& file, const std::string& path) {
  struct stat status{};
  checked(fstat(file.descriptor(), &status), "check the " + file.name());
  if (status.st_uid != geteuid() && status.st_uid != 0) {
    file.refuse(
        fmt::format("it belongs to user {}, who could change the secret. Use a copy of your own, or run: "
                    "chown {} {}",
                    status.st_uid, geteuid(), path));
  }
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    file.refuse(
        fmt::format("other users can write it (mode {:04o}). Check its content, and run: chmod 600 {}",
                    status.st_mode & ALLPERMS, path));
  }
}

}  // namespace

std::string read_secret_file(const std::string& path) {
  InputFile file("secret file", path);
  std::string text = file.read(max_secret_file_bytes);
  if (constexpr std::string_view mark = "\ufeff"; text.starts_with(mark)) text.erase(0, mark.size());
  // Convert CRLF inside the text too, because a long secret in base64 has several lines.
  for (std::size_t at = 0; (at = text.find("\r\n", at)) != std::string::npos;) text.erase(at, 1);
  constexpr std::string_view blanks = " \t\r\n";
  text.erase(0, text.find_first_not_of(blanks));
  text.erase(text.find_last_not_of(blanks) + 1);
  if (text.empty()) file.refuse("it is empty");
  // Check permissions last, so that /dev/null is reported as empty and nobody is told to change its mode.
  check_writers(file, path);
  return text;
}

}  // namespace troupe
