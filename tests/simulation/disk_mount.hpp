// The view that one simulated process of a gateway (a message broker) has of its host's disk.
#pragma once

#include <cerrno>
#include <utility>

#include "tests/simulation/host.hpp"

namespace troupe::sim {

/// Forwards a gateway's file operations to the host's simulated disk, until it is detached.
///
/// A killed gateway's destructors still run in the simulation, unlike in a real kill. So the mount is
/// detached first, and their writes fail. The mount can also interrupt the gateway between two disk
/// operations: if the host's `fault_in_commit` callback is set, the mount allows `changes_left` more changes,
/// then detaches itself and schedules the callback.
class DiskMount final : public storage::Disk {
 public:
  DiskMount(Simulator& simulator, Host& host) : simulator_(simulator), host_(host) {}

  void detach() { detached_ = true; }
  [[nodiscard]] bool detached() const { return detached_; }

  [[nodiscard]] std::string path_of(const std::string& file) const override {
    return host_.disk.path_of(file);
  }
  std::vector<std::string> list() override { return host_.disk.list(); }
  std::uint64_t size(const std::string& file) override { return host_.disk.size(file); }
  std::size_t read(const std::string& file, std::uint64_t offset, std::span<char> into) override {
    return host_.disk.read(file, offset, into);
  }

  void create(const std::string& file) override { for_change().create(file); }
  void write(const std::string& file, std::uint64_t offset, std::string_view bytes) override {
    // A process can die in the middle of a write, so store only a random prefix.
    if (is_last_change())
      host_.disk.write(file, offset, bytes.substr(0, simulator_.rng.below(bytes.size() + 1)));
    for_change().write(file, offset, bytes);
  }
  void truncate(const std::string& file, std::uint64_t size) override { for_change().truncate(file, size); }
  void rename(const std::string& from, const std::string& to) override { for_change().rename(from, to); }
  void remove(const std::string& file) override { for_change().remove(file); }
  void sync(const std::string& file) override { for_change().sync(file); }
  void sync_folder() override { for_change().sync_folder(); }
  bool reserve(const std::string& file, std::uint64_t size) override {
    return !detached_ && host_.disk.reserve(file, size);
  }

 private:
  /// Whether the next change is the one that the fault interrupts.
  [[nodiscard]] bool is_last_change() const {
    return !detached_ && host_.fault_in_commit && host_.changes_left == 0;
  }

  /// Returns the disk for an operation that modifies it. Throws if the mount is detached, or if the scheduled
  /// fault is due at this operation.
  SimDisk& for_change() {
    if (is_last_change()) {
      detach();
      simulator_.after({}, std::exchange(host_.fault_in_commit, nullptr));
    }
    if (detached_) throw storage::disk_failure("write", path_of(""), EIO);
    if (host_.fault_in_commit) --host_.changes_left;
    return host_.disk;
  }

  Simulator& simulator_;
  Host& host_;
  bool detached_ = false;
};

}  // namespace troupe::sim
