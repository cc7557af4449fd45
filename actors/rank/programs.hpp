// Remembers the plans and schedules of recent calls, so that a repeated call plans nothing.
#pragma once

#include <array>
#include <map>
#include <tuple>

#include "actors/rank/execution.hpp"
#include "algorithms/chooser.hpp"

namespace troupe {

class Programs {
 public:
  struct Entry {
    /// As the caller asked for it.
    Signature request;
    std::size_t count = 0;
    std::uint32_t recipe = 0;  // 0 in an unused entry
    Program program;
  };

  Programs(Ports& ports, const Group& group) : ports_(ports), group_(group), chooser_(group) {}

  /// Valid until the next look-up. The call must not have its number yet.
  const Entry& find(const Call& call) {
    const Signature& request = call.signature;
    const std::uint64_t mixed =
        (call.count + request.root) * 16 + static_cast<std::uint64_t>(request.collective);
    Entry& entry = recent_[mixed * 0x9e3779b97f4a7c15 >> (64 - index_bits)];
    if (entry.recipe == 0 || entry.count != call.count || entry.request != request) entry = make(call);
    return entry;
  }

 private:
  static constexpr int index_bits = 6;

  Entry make(const Call& call);
  const Plan& plan_for(const Recipe& recipe, const Role& role);

  Ports& ports_;
  const Group& group_;
  Chooser chooser_;
  std::map<std::tuple<std::uint32_t, Pattern, int, bool>, Plan> plans_;
  std::size_t steps_kept_ = 0;
  std::array<Entry, 1U << index_bits> recent_;
};

}  // namespace troupe
