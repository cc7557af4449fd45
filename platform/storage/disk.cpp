#include "platform/storage/disk.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <list>

#include "platform/storage/folder_lock.hpp"
#include "platform/storage/state_folder.hpp"
#include "platform/text/printable.hpp"

namespace troupe::storage {
namespace {

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result == -1 && errno == EINTR) result = call();
  return result;
}

class RealDisk final : public Disk {
 public:
  explicit RealDisk(const std::string& folder) : lock_(folder) {}

  [[nodiscard]] std::string path_of(const std::string& file) const override {
    return lock_.path() + (lock_.path().ends_with('/') ? "" : "/") + file;
  }

  std::vector<std::string> list() override {
    FileDescriptor folder(check(openat(lock_.folder(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC), "list", ""));
    const std::unique_ptr<DIR, int (*)(DIR*)> entries(fdopendir(folder.get()), closedir);
    if (!entries) check(-1, "list", "");
    folder.release();
    std::vector<std::string> files;
    while (true) {
      errno = 0;
      const dirent* entry = readdir(entries.get());
      if (entry == nullptr) break;
      if (entry->d_type != DT_DIR) files.emplace_back(entry->d_name);
    }
    if (errno != 0) check(-1, "list", "");
    return files;
  }

  std::uint64_t size(const std::string& file) override {
    struct stat status{};
    check(fstat(opened(file), &status), "read", file);
    return status.st_size;
  }

  std::size_t read(const std::string& file, std::uint64_t offset, std::span<char> into) override {
    const int descriptor = try_to_open(file, 0);
    if (descriptor == -1 && errno == ENOENT) return 0;
    check(descriptor, "open", file);
    std::size_t done = 0;
    while (done < into.size()) {
      const auto rest = into.subspan(done);
      const auto read_rest = [&] {
        return pread(descriptor, rest.data(), rest.size(), off_t(offset + done));
      };
      const long count = check(uninterrupted(read_rest), "read", file);
      if (count == 0) break;
      done += count;
    }
    return done;
  }

  void create(const std::string& file) override {
    forget(file);
    check(try_to_open(file, O_CREAT | O_TRUNC), "create", file);
  }

  void write(const std::string& file, std::uint64_t offset, std::string_view bytes) override {
    const int descriptor = opened(file);
    check(lseek(descriptor, off_t(offset), SEEK_SET), "write", file);
    if (const int cause = try_to_write_all(descriptor, bytes))
      throw disk_failure("write", path_of(file), cause);
  }

  void truncate(const std::string& file, std::uint64_t size) override {
    // Never grow the file, which could raise SIGXFSZ.
    if (size > this->size(file)) return;
    check(uninterrupted([&] { return ftruncate(opened(file), off_t(size)); }), "shorten", file);
  }

  void rename(const std::string& from, const std::string& to) override {
    forget(from);
    forget(to);
    check(renameat(lock_.folder(), from.c_str(), lock_.folder(), to.c_str()), "rename", from);
  }

  void remove(const std::string& file) override {
    forget(file);
    if (unlinkat(lock_.folder(), file.c_str(), 0) != 0 && errno != ENOENT) check(-1, "remove", file);
  }

  void sync(const std::string& file) override {
    check(uninterrupted([&] { return fdatasync(opened(file)); }), "sync", file);
  }

  void sync_folder() override {
    // Some file systems cannot sync a folder, and say so with EINVAL.
    if (uninterrupted([&] { return fsync(lock_.folder()); }) != 0 && errno != EINVAL) check(-1, "sync", "");
  }

  bool reserve(const std::string& file, std::uint64_t size) override {
    // On tmpfs, a reservation past the limit on file size raises SIGXFSZ.
    rlimit limit{};
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0) size = std::min<std::uint64_t>(size, limit.rlim_cur);
    const auto allocate = [&] { return fallocate(opened(file), FALLOC_FL_KEEP_SIZE, 0, off_t(size)); };
    return uninterrupted(allocate) == 0 || (errno != ENOSPC && errno != EDQUOT);
  }

  void start_writeback(const std::string& file, std::uint64_t offset, std::size_t bytes) override {
    sync_file_range(opened(file), off_t(offset), off_t(bytes), SYNC_FILE_RANGE_WRITE);
  }

  void remove_folder() override {
    open_files_.clear();
    lock_.remove();
  }

 private:
  struct OpenFile {
    std::string name;
    FileDescriptor descriptor;
  };
  static constexpr std::size_t max_open_files = 8;

  long check(long result, std::string_view verb, const std::string& file) const {
    if (result != -1) return result;
    const int cause = errno;
    throw disk_failure(verb, path_of(file), cause);
  }

  /// Returns a cached descriptor, which is valid until another file is opened. On failure, returns -1 and
  /// sets errno.
  int try_to_open(const std::string& file, int flags) {
    const auto known = std::ranges::find(open_files_, file, &OpenFile::name);
    if (known != open_files_.end()) {
      open_files_.splice(open_files_.begin(), open_files_, known);
      return known->descriptor.get();
    }
    if (open_files_.size() == max_open_files) open_files_.pop_back();
    const int descriptor =
        openat(lock_.folder(), file.c_str(), flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (descriptor != -1) open_files_.push_front({.name = file, .descriptor = FileDescriptor(descriptor)});
    return descriptor;
  }

  int opened(const std::string& file) { return static_cast<int>(check(try_to_open(file, 0), "open", file)); }

  void forget(const std::string& file) {
    open_files_.remove_if([&](const OpenFile& open_file) { return open_file.name == file; });
  }

  FolderLock lock_;
  /// A cache of open files, with the most recently used first.
  std::list<OpenFile> open_files_;
};

}  // namespace

Error disk_failure(std::string_view verb, const std::string& path, int error_number) {
  Error cause = system_failure(fmt::format("{} {}", verb, printable(path)), error_number);
  if (error_number == EMFILE || error_number == EFBIG) return cause;
  const bool full = error_number == ENOSPC || error_number == EDQUOT;
  const bool unwritable = error_number == EACCES || error_number == EPERM || error_number == EROFS;
  const char* remedy = "Check the disk";
  if (full) remedy = "Free some space";
  if (unwritable) remedy = "Make it writable for this user";
  return {unwritable ? ErrorCode::invalid_argument : ErrorCode::system,
          fmt::format("{}. {}, or name another folder with the key \"state\" in the gateway file",
                      cause.what(), remedy)};
}

std::shared_ptr<Disk> open_disk(const std::string& folder) { return std::make_shared<RealDisk>(folder); }

}  // namespace troupe::storage
