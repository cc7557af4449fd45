// A simulated disk for testing that the stored state of a gateway (a message broker) survives crashes and
// power cuts.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "platform/storage/disk.hpp"
#include "transport/sim/rng.hpp"

namespace troupe::sim {

/// A folder of files in memory. It tracks which changes have been synced, and a power cut loses what a real
/// disk may lose. A crash of only the process loses nothing: to simulate one, destroy the StateFolder (the
/// gateway's log, which uses this disk) and open another on the same disk.
class SimDisk final : public storage::Disk {
 public:
  explicit SimDisk(std::uint64_t seed) : rng_(seed) {}

  /// Randomly keeps, loses or truncates each unsynced write. Each unsynced creation, rename or removal of a
  /// file is kept or lost independently, so a later change may survive an earlier one.
  void cut_power();

  /// The bytes that the files occupy, including reserved space.
  [[nodiscard]] std::uint64_t used() const;
  /// Each file's current bytes, synced or not, by name.
  [[nodiscard]] std::map<std::string, std::string> contents() const;
  /// Creates or replaces a file, as if it had been written and synced.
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
  /// If set, this is called before each change and each sync. It can throw to make that operation fail. As on
  /// Linux, the writes that a failed sync should have saved can still be read, but no later sync saves them.
  std::function<void()> before_change;
  // Deliberate bugs, which show that a durability test can fail. Each makes the sync of one kind of file do
  // nothing: the segments, which hold messages, or all the other files, such as the journal of commits.
  bool ignores_segment_syncs = false;
  bool ignores_journal_syncs = false;

  /// Totals, for tests of how much work the log does.
  std::uint64_t bytes_read = 0;
  std::uint64_t syncs = 0;

 private:
  /// A write or, if `bytes` is empty, a truncation to `offset`.
  struct Edit {
    std::uint64_t offset = 0;
    std::string bytes;
    /// A sync failed after this write, so later syncs skip it.
    bool is_abandoned = false;
  };
  struct File {
    std::string bytes;
    /// The contents that are sure to survive a power cut. `bytes` is what a read sees.
    std::string synced;
    std::vector<Edit> unsynced;
    std::uint64_t reserved = 0;
  };
  using Folder = std::map<std::string, std::shared_ptr<File>>;
  /// A set of names that change atomically. A null file removes its name.
  using FolderEdit = Folder;

  static void apply(const Edit& edit, std::string& bytes);
  static void apply(const FolderEdit& edit, Folder& folder);
  void change_folder(FolderEdit edit);
  /// Calls `before_change`, if it is set.
  void announce_change() const;
  File& find(const std::string& file);
  /// How large the file can grow within `capacity`.
  [[nodiscard]] std::uint64_t max_size_of(const File& file) const;

  Rng rng_;
  Folder files_;
  Folder synced_files_;
  std::vector<FolderEdit> unsynced_folder_;
};

}  // namespace troupe::sim
