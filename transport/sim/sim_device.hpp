// A simulated RDMA device, which knows what memory is registered with it, and under which keys.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "messages/rdma.hpp"

namespace troupe::sim {

/// It must be owned by a shared_ptr.
class SimDevice : public std::enable_shared_from_this<SimDevice> {
 public:
  explicit SimDevice(std::string its_name) : name(std::move(its_name)) {}

  /// Returns the key. The memory is deregistered when the last copy of the pointer is destroyed. Keys are
  /// never reused, so a stale one is always noticed.
  std::shared_ptr<const std::uint32_t> register_memory(std::span<std::byte> memory) {
    const auto entry = registered_.emplace(++last_key_, memory).first;
    return {&entry->first, [self = shared_from_this(), entry](auto*) { self->registered_.erase(entry); }};
  }

  /// Returns the memory at that address, or null unless the key covers all of it.
  [[nodiscard]] std::byte* translate(RemoteAddress place, std::size_t bytes) const {
    const auto found = registered_.find(place.key);
    if (found == registered_.end()) return nullptr;
    const std::span<std::byte> memory = found->second;
    const std::uint64_t offset = place.address - reinterpret_cast<std::uintptr_t>(memory.data());
    return offset <= memory.size() && bytes <= memory.size() - offset ? memory.data() + offset : nullptr;
  }

  const std::string name;

 private:
  std::map<std::uint32_t, std::span<std::byte>> registered_;
  std::uint32_t last_key_ = 0;
};

}  // namespace troupe::sim
