#pragma once

#include <cstdint>
#include <vector>

namespace troupe::gateway {

/// Keeps a `Stub` for each message that is out, under the number that its descriptor carries. Numbers are
/// reused, and so are stubs, as they were left.
template <class Stub>
class Tickets {
 public:
  std::uint32_t issue() {
    if (spare_.empty()) {
      stubs_.emplace_back();
      return static_cast<std::uint32_t>(stubs_.size() - 1);
    }
    const std::uint32_t ticket = spare_.back();
    spare_.pop_back();
    return ticket;
  }

  void take_back(std::uint32_t ticket) { spare_.push_back(ticket); }

  [[nodiscard]] bool ever_issued(std::uint32_t ticket) const { return ticket < stubs_.size(); }
  Stub& operator[](std::uint32_t ticket) { return stubs_[ticket]; }
  auto begin() { return stubs_.begin(); }
  auto end() { return stubs_.end(); }

 private:
  std::vector<Stub> stubs_;
  std::vector<std::uint32_t> spare_;
};

}  // namespace troupe::gateway
