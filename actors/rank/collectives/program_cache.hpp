// Remembers the plans and schedules of recent calls, so that a repeated call plans nothing.
#pragma once

#include <array>
#include <map>
#include <tuple>

#include "actors/rank/collectives/executor.hpp"
#include "algorithms/chooser.hpp"
#include "platform/hash/mix.hpp"

namespace troupe {

class ProgramCache {
 public:
  struct Entry {
    /// As the caller asked for it.
    Signature request;
    std::size_t count = 0;
    /// With its plan, which is 0 in an unused entry.
    Signature planned;
    Program program;
    ResolvedPlan resolved;
  };

  ProgramCache(Ports& ports, const Group& group) : ports_(ports), group_(group), chooser_(group) {}

  /// Valid until the next look-up. The call must not have its number yet.
  const Entry& find(const Call& call) {
    const Signature& request = call.signature;
    const std::uint64_t mixed =
        (call.count + request.root_or_tag) * 16 + static_cast<std::uint64_t>(request.kind);
    Set& set = sets_[mixed * golden_gamma >> (64 - index_bits)];
    for (const Entry& entry : set.entries) {
      if (entry.count == call.count && entry.request == request && entry.planned.plan != 0) return entry;
    }
    return make(set.entries[set.replaced++ % set.entries.size()], call);
  }

 private:
  static constexpr int index_bits = 4;

  /// Calls that a program alternates must not push each other out.
  struct Set {
    std::array<Entry, 4> entries;
    std::size_t replaced = 0;
  };

  [[gnu::noinline]] const Entry& make(Entry& entry, const Call& call);
  const Plan& plan_for(const AlgorithmSpec& spec, const PlanParams& role);

  Ports& ports_;
  const Group& group_;
  AlgorithmChooser chooser_;
  std::map<std::tuple<std::uint32_t, Pattern, int, bool>, Plan> plans_;
  std::size_t cached_steps_ = 0;
  std::array<Set, 1U << index_bits> sets_;
};

}  // namespace troupe
