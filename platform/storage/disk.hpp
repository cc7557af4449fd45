// The file operations with which a gateway, Troupe's message broker, stores its queues. They are behind an
// interface so that tests can simulate full disks and power cuts. `open_disk` in state_folder.hpp returns the
// real one.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <troupe/error.hpp>
#include <vector>

namespace troupe::storage {

/// One flat folder of files, which are named without a path. A completed change survives a crash of the
/// process. To survive a power cut, a file's content and size need `sync`, and its name needs `sync_folder`.
/// Methods throw on failure, and only one thread at a time may call them.
class Disk {
 public:
  virtual ~Disk() = default;

  /// Returns the file's full path, for error messages.
  [[nodiscard]] virtual std::string path_of(const std::string& file) const = 0;
  virtual std::vector<std::string> list() = 0;
  virtual std::uint64_t size(const std::string& file) = 0;
  /// Returns the number of bytes read, which is less than requested only at the end of the file. A missing
  /// file reads as empty.
  virtual std::size_t read(const std::string& file, std::uint64_t offset, std::span<char> into) = 0;

  /// Creates an empty file, or empties an existing one.
  virtual void create(const std::string& file) = 0;
  /// If this throws, some of the bytes may have been written.
  virtual void write(const std::string& file, std::uint64_t offset, std::string_view bytes) = 0;
  /// Shortens the file, and releases any space that was reserved for it.
  virtual void truncate(const std::string& file, std::uint64_t size) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;
  /// Removing a missing file is not an error.
  virtual void remove(const std::string& file) = 0;

  virtual void sync(const std::string& file) = 0;
  virtual void sync_folder() = 0;

  /// Reserves space for the file to grow to `size`, if the file system supports that. Returns false only if
  /// the disk is full.
  virtual bool reserve(const std::string& file, std::uint64_t size) = 0;
  /// Hints that these bytes will be synced soon, so the disk can start writing them.
  virtual void start_writeback(const std::string& /*file*/, std::uint64_t /*offset*/, std::size_t /*bytes*/) {
  }
  /// Removes the lock file, which keeps other gateways out of the folder, and then the folder if it is empty.
  /// No other call may follow.
  virtual void remove_folder() {}
};

/// Builds an error that gives the failed action (`verb`, such as "write"), the path, the cause (an errno
/// value) and what the user can do about it.
Error disk_failure(std::string_view verb, const std::string& path, int error_number);

}  // namespace troupe::storage
