// A folder in memory that forgets, at a power cut, what a real disk may forget.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "platform/storage/disk.hpp"
#include "transport/sim/rng.hpp"

namespace troupe::sim {

/// A process's death needs no call: drop its StateFolder, and open another on the same disk.
class SimDisk final : public storage::Disk {
 public:
  explicit SimDisk(std::uint64_t seed) : rng_(seed) {}

  /// Each unsynced write is kept, lost or torn, and so is each unsynced change to the folder, in any order.
  void cut_power();

  /// The bytes that its files take, with what is reserved for them.
  [[nodiscard]] std::uint64_t used() const;
  [[nodiscard]] std::map<std::string, std::string> contents() const;
  /// Makes or replaces a file, as if it had been synced.
  void put(const std::string& file, const std::string& bytes);

  [[nodiscard]] std::string path_of(const std::string& file) const override { return "state/" + file; }
  std::vector<std::string> list() override;
  std::uint64_t size(const std::string& file) override;
  std::size_t read(const std::string& file, std::uint64_t offset, std::span<char> into) override;
  void create(const std::string& file) override;
  void write(const std::string& file, std::uint64_t offset, std::string_view bytes) override;
  void truncate(const std::string& file, std::uint64_t size) override;
  void rename(const std::string& from, const std::string& to) override;
  void remove(const std::string& file) override;
  void sync(const std::string& file) override;
  void sync_folder() override;
  bool reserve(const std::string& file, std::uint64_t size) override;

  /// A write that would take `used` past this is cut short, and fails.
  std::uint64_t capacity = UINT64_MAX;
  /// Called before each change and each sync, which fails if this throws. As on Linux, the writes that a
  /// failed sync should have saved can still be read, but no later sync saves them.
  std::function<void()> before_change;
  // Planted faults, which a test of durability must catch.
  bool ignores_segment_syncs = false;
  bool ignores_journal_syncs = false;

  std::uint64_t bytes_read = 0;
  std::uint64_t syncs = 0;

 private:
  /// A write, or without bytes a truncation to `offset`.
  struct Edit {
    std::uint64_t offset = 0;
    std::string bytes;
    bool is_abandoned = false;
  };
  struct File {
    std::string bytes;
    std::string synced;
    std::vector<Edit> unsynced;
    std::uint64_t reserved = 0;
  };
  using Folder = std::map<std::string, std::shared_ptr<File>>;
  /// Names that change together. A null file removes its name.
  using FolderEdit = Folder;

  static void apply(const Edit& edit, std::string& bytes);
  static void apply(const FolderEdit& edit, Folder& folder);
  void change_folder(FolderEdit edit);
  void announce_change() const;
  File& find(const std::string& file);
  [[nodiscard]] std::uint64_t max_size_of(const File& file) const;

  Rng rng_;
  Folder files_;
  Folder synced_files_;
  std::vector<FolderEdit> unsynced_folder_;
};

}  // namespace troupe::sim
