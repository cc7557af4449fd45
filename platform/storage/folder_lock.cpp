#include "platform/storage/folder_lock.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "platform/text/printable.hpp"

namespace troupe::storage {
namespace {

constexpr const char* lock_file = "gateway.lock";

Error unusable_folder(const std::string& path, int error_number) {
  if (error_number == EMFILE || error_number == ENFILE || error_number == ENOMEM) {
    return system_failure(fmt::format("open the state folder {}", printable(path)), error_number);
  }
  return {ErrorCode::invalid_argument,
          fmt::format("cannot write to the state folder {}: {}. Make it writable for this user, or name "
                      "another folder with the key \"state\" in the gateway file",
                      printable(path), std::generic_category().message(error_number))};
}

/// Creates the folder and any missing parents. Returns 0 or the errno value.
int make_folders(const std::filesystem::path& path) {
  std::filesystem::path made = path.is_absolute() ? "/" : ".";
  for (const auto& part : path.relative_path()) {
    const std::filesystem::path parent = made;
    made /= part;
    if (access(made.c_str(), F_OK) == 0) continue;
    if (mkdir(made.c_str(), 0700) != 0 && errno != EEXIST) return errno;
    // Sync the parent. Otherwise a power cut could lose the new folder, and with it everything that was
    // synced inside.
    const FileDescriptor opened(open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (opened) fsync(opened.get());
  }
  return 0;
}

}  // namespace

FolderLock::FolderLock(std::string path) : path_(std::move(path)) {
  for (int attempt = 0; attempt < 100; ++attempt) {
    if (try_to_lock()) return;
  }
  throw unusable_folder(path_, ENOENT);
}

// Returns false if the previous owner removed the lock file or the folder in the meantime. The caller then
// tries again.
bool FolderLock::try_to_lock() {
  const auto vanished = [&](int cause) {
    if (cause != 0 && cause != ENOENT) throw unusable_folder(path_, cause);
    return cause == ENOENT;
  };
  const auto cause_of = [](int result) { return result < 0 ? errno : 0; };

  close_on_fork_.reset();
  if (vanished(make_folders(path_))) return false;
  const int opened = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (vanished(cause_of(opened))) return false;
  folder_ = FileDescriptor(opened);
  if (vanished(cause_of(faccessat(folder(), ".", W_OK | X_OK, AT_EACCESS)))) return false;
  const int lock = openat(folder(), lock_file, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
  if (vanished(cause_of(lock))) return false;
  lock_ = FileDescriptor(lock);
  close_on_fork_.emplace(lock);

  const int refusal = cause_of(flock(lock, LOCK_EX | LOCK_NB));
  if (refusal == EWOULDBLOCK) {
    throw Error(
        ErrorCode::system,
        fmt::format("another gateway is using the state folder {}. Stop that gateway, or name another "
                    "folder with the key \"state\" in the gateway file",
                    printable(path_)));
  }
  if (vanished(refusal)) return false;

  struct stat held{};
  struct stat named{};
  if (vanished(cause_of(fstat(lock, &held)))) return false;
  if (vanished(cause_of(fstatat(folder(), lock_file, &named, AT_SYMLINK_NOFOLLOW)))) return false;
  return held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

void FolderLock::remove() {
  unlinkat(folder(), lock_file, 0);
  // It is correct for this to fail if the folder has other files or is a mount point.
  rmdir(path_.c_str());
}

}  // namespace troupe::storage
