// What the log needs of a file system: one flat folder of files.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <troupe/error.hpp>
#include <vector>

namespace troupe::storage {

/// A change survives the process's death at once. To survive a power cut, a file's bytes and size need
/// `sync`, and its name needs `sync_folder`. Failures are thrown. One thread at a time may call it.
class Disk {
 public:
  virtual ~Disk() = default;

  /// For messages.
  [[nodiscard]] virtual std::string path_of(const std::string& file) const = 0;
  virtual std::vector<std::string> list() = 0;
  virtual std::uint64_t size(const std::string& file) = 0;
  /// Gives the number of bytes read, which is less than asked only at the end. A missing file reads as empty.
  virtual std::size_t read(const std::string& file, std::uint64_t offset, std::span<char> into) = 0;

  /// Makes an empty file, or empties the one that has the name.
  virtual void create(const std::string& file) = 0;
  /// If it throws, some of the bytes may have been written.
  virtual void write(const std::string& file, std::uint64_t offset, std::string_view bytes) = 0;
  /// Shortens the file, and gives up the space that was reserved for it.
  virtual void truncate(const std::string& file, std::uint64_t size) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;
  /// A missing file is no error.
  virtual void remove(const std::string& file) = 0;

  virtual void sync(const std::string& file) = 0;
  virtual void sync_folder() = 0;

  /// Sets space aside, where the file system can, for the file to grow to `size`. False if the disk is full.
  virtual bool reserve(const std::string& file, std::uint64_t size) = 0;
  /// A hint that these bytes will be synced soon.
  virtual void start_writeback(const std::string& /*file*/, std::uint64_t /*offset*/, std::size_t /*bytes*/) {
  }
  /// Removes the lock file, and the folder if that is then empty. No other call may follow.
  virtual void remove_folder() {}
};

/// Names the path, the cause and the remedy.
Error disk_failure(std::string_view verb, const std::string& path, int error_number);

}  // namespace troupe::storage
