// Remembers the plans and schedules of recent calls, so that a repeated call plans nothing.
#pragma once

#include <array>
#include <map>
#include <tuple>

#include "actors/rank/ports.hpp"
#include "algorithms/schedule.hpp"

namespace troupe {

class Schedules {
 public:
  struct Entry {
    /// As the caller asked for it.
    Signature request;
    std::size_t count = 0;
    std::uint32_t algorithm = 0;  // 0 in an unused entry
    Schedule schedule;
  };

  Schedules(Ports& ports, const Group& group) : ports_(ports), group_(group) {}

  /// Valid until the next look-up. The call must not have its number yet.
  const Entry& find(const Call& call) {
    const Signature& request = call.signature;
    const std::uint64_t mixed =
        (call.count + request.root) * 16 + static_cast<std::uint64_t>(request.collective);
    Entry& entry = recent_[mixed * 0x9e3779b97f4a7c15 >> (64 - index_bits)];
    if (entry.algorithm == 0 || entry.count != call.count || entry.request != request) entry = make(call);
    return entry;
  }

 private:
  static constexpr int index_bits = 6;

  Entry make(const Call& call);
  const Plan& plan_for(const Algorithm& algorithm, Pattern pattern, int root);

  Ports& ports_;
  Group group_;
  std::map<std::tuple<const Algorithm*, Pattern, int>, Plan> plans_;
  std::array<Entry, 1U << index_bits> recent_;
};

}  // namespace troupe
