// The memory that RDMA devices may read and write for one Connection, and the keys to the peer's such memory.
// Nothing in this folder uses libibverbs, so the simulator runs it too.
#pragma once

#include <map>

#include "transport/connection/connection.hpp"

namespace troupe {

/// A block of memory, with its registration for each device that is in use. Several tables may share it.
struct Region {
  struct Registration {
    std::uint32_t local_key = 0;
    std::uint32_t remote_key = 0;
    /// Destroying it deregisters the memory.
    std::shared_ptr<const void> handle{};
    /// See `RegionTable::Registrar`.
    const void* device = nullptr;
  };

  /// Whether the range lies wholly inside the region.
  [[nodiscard]] bool holds(std::uint64_t offset, std::uint64_t bytes) const {
    return offset <= memory.size() && bytes <= memory.size() - offset;
  }

  std::span<std::byte> memory;
  /// Keeps the memory alive.
  std::shared_ptr<const void> owner;
  /// False for memory that is only ever sent from.
  bool peer_writes = true;
  /// By the device's name.
  std::map<std::string, Registration> registrations{};
};

/// The regions of a process's windows, so that each window is registered once for all its links and peers.
class WindowRegions {
 public:
  /// The region is a second mapping of the window's pages. It therefore keeps showing the old pages after
  /// `WindowMemory::cut_off`, whether a device or the processor accesses it.
  std::shared_ptr<Region> region_of(const std::shared_ptr<WindowMemory>& window);

 private:
  /// A live region keeps its window object alive, so no other window can have its key.
  std::map<const WindowMemory*, std::weak_ptr<Region>> regions_;
};

/// A region that cannot be registered still works, because its data then travels in the streams themselves.
class RegionTable {
 public:
  /// Registers the memory with one device, and throws if it cannot.
  using Register = std::function<Region::Registration(const Region& region)>;

  struct Registrar {
    /// Tells the device from an earlier one of the same name, with which a shared region may still be
    /// registered.
    const void* device;
    Register register_region;
  };

  /// `connection` must stay valid until `abandon`.
  explicit RegionTable(Connection& connection) : connection_(&connection) {}

  /// Registers the region with the devices in use, offers it to the peer, and returns its id.
  std::uint32_t add(std::shared_ptr<Region> region);
  /// The region stays registered until the peer has released it, because a write with a stale key would break
  /// a queue pair that other links share.
  void remove(std::uint32_t id);

  /// Registers all present and future regions with this device, unless it is in use already.
  void use_device(const std::string& device, Registrar registrar);
  /// Deregisters all regions from a device that has gone.
  void drop_device(const std::string& device);

  /// Does the work of `PacketStream::plan_direct_write` for a stream between these two devices.
  bool plan_direct_write(Packet& packet, const std::string& own_device, const std::string& peer_device) const;

  /// Returns false if the message is not about a region.
  bool on_message(const RdmaMessage& message);
  /// Call it once the connection's streams have been closed.
  void abandon();

 private:
  void register_and_offer(std::uint32_t id, Region& region);

  /// Null after `abandon`.
  Connection* connection_;
  std::map<std::string, Registrar> devices_;
  /// No region is offered before the first device is in use, because the peer may have no table yet.
  bool has_had_device_ = false;
  std::uint32_t last_id_ = 0;
  std::map<std::uint32_t, std::shared_ptr<Region>> regions_;
  /// The regions that have been removed, but that the peer has yet to release.
  std::map<std::uint32_t, std::shared_ptr<Region>> withdrawn_;
  std::map<std::uint32_t, RegionOffered> peer_regions_;
};

/// A region that is in a table for as long as this object lives.
class RegionEntry {
 public:
  RegionEntry(std::shared_ptr<RegionTable> table, std::shared_ptr<Region> region)
      : table_(std::move(table)), region_(std::move(region)), id_(table_->add(region_)) {}
  RegionEntry(const RegionEntry&) = delete;
  RegionEntry& operator=(const RegionEntry&) = delete;
  ~RegionEntry();

  [[nodiscard]] std::uint32_t id() const { return id_; }
  [[nodiscard]] const std::shared_ptr<Region>& region() const { return region_; }

 private:
  std::shared_ptr<RegionTable> table_;
  std::shared_ptr<Region> region_;
  std::uint32_t id_;
};

}  // namespace troupe
