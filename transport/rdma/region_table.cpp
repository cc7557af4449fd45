#include "transport/rdma/region_table.hpp"

#include <fmt/core.h>

#include "platform/os/log.hpp"
#include "platform/os/window_memory.hpp"

namespace troupe {

std::shared_ptr<Region> WindowRegions::region_of(const std::shared_ptr<WindowMemory>& window) {
  struct Mappings {
    std::shared_ptr<WindowMemory> first;
    WindowMemory second;
  };
  std::erase_if(regions_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Region>& known = regions_[window.get()];
  std::shared_ptr<Region> region = known.lock();
  if (!region) {
    const auto mappings =
        std::make_shared<Mappings>(Mappings{window, {window->id(), window->bytes(), window->file()}});
    known = region = std::make_shared<Region>(Region{{mappings->second.data(), window->bytes()}, mappings});
  }
  return region;
}

std::uint32_t RegionTable::add(std::shared_ptr<Region> region) {
  if (connection_ == nullptr) return 0;
  // The ids wrap around in a program that makes billions of windows.
  do {
    ++last_id_;
  } while (last_id_ == 0 || regions_.contains(last_id_) || withdrawn_.contains(last_id_));
  if (has_had_device_) register_and_offer(last_id_, *region);
  regions_.emplace(last_id_, std::move(region));
  return last_id_;
}

void RegionTable::remove(std::uint32_t id) {
  auto entry = regions_.extract(id);
  if (!entry || !entry.mapped()->peer_writes || !has_had_device_) return;
  withdrawn_.insert(std::move(entry));
  connection_->send(RegionWithdrawn{id});
}

void RegionTable::register_and_offer(std::uint32_t id, Region& region) {
  RegionOffered offer{id, reinterpret_cast<std::uintptr_t>(region.memory.data()), {}};
  for (const auto& [device, registrar] : devices_) {
    if (region.memory.empty()) break;
    if (const auto known = region.registrations.find(device);
        known != region.registrations.end() && known->second.device != registrar.device)
      region.registrations.erase(known);
    try {
      if (!region.registrations.contains(device))
        region.registrations.emplace(device, registrar.register_region(region)).first->second.device =
            registrar.device;
      offer.keys.push_back({device, region.registrations.at(device).remote_key});
    } catch (const Error& error) {
      warn_unless_repeated(fmt::format("RDMA is slower, because it has to copy data: {}", error.what()));
    }
  }
  if (region.peer_writes) connection_->send(offer);
}

void RegionTable::use_device(const std::string& device, Registrar registrar) {
  if (!devices_.emplace(device, std::move(registrar)).second) return;
  has_had_device_ = true;
  for (const auto& [id, region] : regions_) register_and_offer(id, *region);
}

// The peer's keys for this device are replaced by `use_device`, before any queue pair uses the name again.
void RegionTable::drop_device(const std::string& device) {
  devices_.erase(device);
  for (const auto* table : {&regions_, &withdrawn_}) {
    for (const auto& [id, region] : *table) region->registrations.erase(device);
  }
}

bool RegionTable::plan_direct_write(Packet& packet, const std::string& own_device,
                                    const std::string& peer_device) const {
  const auto source = packet.source->registrations.find(own_device);
  const auto target = peer_regions_.find(packet.header.region);
  if (source == packet.source->registrations.end() || target == peer_regions_.end()) return false;
  const RegionOffered& offer = target->second;
  const auto key = std::ranges::find(offer.keys, peer_device, &RegionKey::device);
  if (key == offer.keys.end()) return false;
  packet.direct = {source->second.local_key, {offer.address + packet.offset, key->key}};
  return true;
}

bool RegionTable::on_message(const RdmaMessage& message) {
  if (const auto* offer = std::get_if<RegionOffered>(&message)) {
    peer_regions_.insert_or_assign(offer->region, *offer);
  } else if (const auto* withdrawn = std::get_if<RegionWithdrawn>(&message)) {
    peer_regions_.erase(withdrawn->region);
    connection_->send(RegionReleased{withdrawn->region});
  } else if (const auto* released = std::get_if<RegionReleased>(&message)) {
    withdrawn_.erase(released->region);
  } else {
    return false;
  }
  return true;
}

void RegionTable::abandon() {
  connection_ = nullptr;
  devices_.clear();
  regions_.clear();
  withdrawn_.clear();
  peer_regions_.clear();
}

RegionEntry::~RegionEntry() {
  try {
    table_->remove(id_);
  } catch (...) {
    log(LogLevel::info, "could not tell a peer that a region is withdrawn");
  }
}

}  // namespace troupe
