#include "platform/os/failure_log.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "platform/os/system.hpp"
#include "platform/settings/settings.hpp"

namespace troupe {
namespace {

constexpr off_t max_file_bytes = 8 << 20;

std::string default_folder() {
  return fmt::format("{}/troupe-{}", process_environment("TMPDIR").value_or("/tmp"), geteuid());
}

// Creates the folder and checks that it is private, because another user could have created that name in the
// temporary folder first.
void make_private(const std::string& folder) {
  const std::string doing = fmt::format("make \"{}\"", folder);
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw system_failure(doing, errno);
  struct stat status{};
  checked(lstat(folder.c_str(), &status), doing);
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    throw Error(ErrorCode::access_denied, fmt::format("\"{}\" is not this user's private folder", folder));
}

// Renames a full file to PATH.old. Several ranks may find it full at once; the lock and the inode check
// ensure that only one renames it, and that none renames the new file. A symbolic link such as /dev/stderr is
// never renamed.
void rotate_if_full(const FileDescriptor& file, const std::string& path) {
  struct stat written{};
  struct stat named{};
  if (fstat(file.get(), &written) == 0 && written.st_size >= max_file_bytes &&
      flock(file.get(), LOCK_EX | LOCK_NB) == 0 && lstat(path.c_str(), &named) == 0 &&
      named.st_ino == written.st_ino && named.st_dev == written.st_dev) {
    const std::string doing = fmt::format("move \"{}\" aside", path);
    checked(std::rename(path.c_str(), (path + ".old").c_str()), doing);
  }
}

}  // namespace

std::string default_failure_log_path() { return default_folder() + "/failures.log"; }

std::string append_failure_log(std::string path, std::string_view text) {
  if (path.empty()) {
    make_private(default_folder());
    path = default_failure_log_path();
  }
  const std::string doing = fmt::format("write to \"{}\"", path);
  const FileDescriptor file(
      checked(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666), doing));
  write_all(file, text, doing);
  rotate_if_full(file, path);
  return path;
}

}  // namespace troupe
