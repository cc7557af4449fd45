// The output file of troupe-pgzip, an example that compresses a file with several processes.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <span>
#include <string>

#include "../pipeline/stages.hpp"

/// Writes to a temporary file, which `commit` renames to the real path, so that a failed run leaves any
/// existing file unchanged. The main process constructs and commits it. The forked writer process opens it
/// and appends.
class Output {
 public:
  /// `commit` gives the file `permissions`. If `path` is a pipe or a device, it cannot be replaced, and is
  /// written directly.
  Output(const std::string& path, std::filesystem::perms permissions) : path_(path), doing_("write " + path) {
    if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) return;
    // If the path is a symbolic link, replace its target and keep the link.
    path_ = std::filesystem::weakly_canonical(path);
    partial_path_ = std::filesystem::path(path_).replace_filename(unique_name("pgzip") + ".partial");
    close(static_cast<int>(checked(creat(partial_path_.c_str(), S_IRUSR | S_IWUSR), doing_)));
    permissions_ = permissions;
  }
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output() {
    if (!partial_path_.empty()) unlink(partial_path_.c_str());
  }

  // These three run in the writer process, whose exit closes the file.
  void open() {
    file_ = static_cast<int>(
        checked(::open((partial_path_.empty() ? path_ : partial_path_).c_str(), O_WRONLY), doing_));
  }
  void append(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) bytes = bytes.subspan(checked(write(file_, bytes.data(), bytes.size()), doing_));
  }
  void sync() const {
    if (!partial_path_.empty()) checked(fsync(file_), doing_);
  }

  void commit() {
    if (partial_path_.empty()) return;
    // Ignore a failure, because some file systems do not support permissions.
    std::error_code ignored;
    std::filesystem::permissions(partial_path_, permissions_, ignored);
    checked(rename(partial_path_.c_str(), path_.c_str()), doing_);
    partial_path_.clear();
  }

 private:
  std::string path_;
  /// The action to name in an error, as in "cannot write PATH".
  std::string doing_;
  /// The temporary file. It is empty if there is none.
  std::string partial_path_;
  std::filesystem::perms permissions_{};
  int file_ = -1;
};
