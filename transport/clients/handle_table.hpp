#pragma once

#include <cstdint>
#include <vector>

namespace troupe::gateway {

/// Keeps a `Stub` for each message that is out, under the number that its descriptor carries. Numbers are
/// reused, and so are stubs, as they were left.
template <class Stub>
class HandleTable {
 public:
  std::uint32_t allocate() {
    if (spare_.empty()) {
      stubs_.emplace_back();
      return static_cast<std::uint32_t>(stubs_.size() - 1);
    }
    const std::uint32_t handle = spare_.back();
    spare_.pop_back();
    return handle;
  }

  void free(std::uint32_t handle) { spare_.push_back(handle); }

  [[nodiscard]] bool ever_allocated(std::uint32_t handle) const { return handle < stubs_.size(); }
  Stub& operator[](std::uint32_t handle) { return stubs_[handle]; }
  auto begin() { return stubs_.begin(); }
  auto end() { return stubs_.end(); }

 private:
  std::vector<Stub> stubs_;
  std::vector<std::uint32_t> spare_;
};

}  // namespace troupe::gateway
