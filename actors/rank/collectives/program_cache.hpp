// Chooses the algorithm for a collective call and builds its Program (the plan of steps, with chunk sizes).
// Recent programs are cached, so that a repeated call does no planning.
#pragma once

#include <array>
#include <map>
#include <tuple>

#include "actors/rank/collectives/executor.hpp"
#include "algorithms/chooser.hpp"
#include "platform/hash/mix.hpp"

namespace troupe {

/// One rank's cache. It has two levels: programs by the call's signature and count, and plans, which calls of
/// different sizes can share.
class ProgramCache {
 public:
  struct Entry {
    /// The key: the signature as the caller gave it, and the count.
    Signature request;
    std::size_t count = 0;
    /// `request` with the chosen algorithm in `plan`. In an unused entry, `plan` is 0.
    Signature planned;
    Program program;
    /// The storage for `program.steps`.
    ResolvedPlan resolved;
  };

  ProgramCache(Ports& ports, const Group& group) : ports_(ports), group_(group), chooser_(group) {}

  /// Returns the call's entry, which is valid until the next `find`. On a miss, it also starts to connect to
  /// the plan's peers. The call's signature must not have its call number yet.
  const Entry& find(const Call& call) {
    const Signature& request = call.signature;
    const std::uint64_t mixed = (call.count + request.root()) * 16 + static_cast<std::uint64_t>(request.kind);
    Set& set = sets_[mixed * golden_gamma >> (64 - index_bits)];
    for (const Entry& entry : set.entries) {
      if (entry.count == call.count && entry.request == request && entry.planned.plan != 0) return entry;
    }
    return make(set.entries[set.replaced++ % set.entries.size()], call);
  }

 private:
  static constexpr int index_bits = 4;

  /// The cache is four-way set-associative, so that calls which alternate do not evict each other.
  struct Set {
    std::array<Entry, 4> entries;
    std::size_t replaced = 0;
  };

  [[gnu::noinline]] const Entry& make(Entry& entry, const Call& call);
  const Plan& plan_for(const AlgorithmSpec& spec, const PlanParams& params);

  Ports& ports_;
  const Group& group_;
  AlgorithmChooser chooser_;
  /// Keyed by algorithm, pattern, root, and whether the plan is pipelined.
  std::map<std::tuple<std::uint32_t, Pattern, int, bool>, Plan> plans_;
  /// The total size of `plans_`. When it grows too large, the whole cache is dropped.
  std::size_t cached_steps_ = 0;
  std::array<Set, 1U << index_bits> sets_;
};

}  // namespace troupe
