// Chooses the algorithm for a collective call and builds its Program, which the Executor runs. A program is a
// plan (this rank's list of steps, with no sizes) plus the sizes and the reduction for one count and type.
// Recent programs are cached, so that a repeated call does no planning.
#pragma once

#include <array>
#include <map>
#include <tuple>

#include "actors/rank/collectives/executor.hpp"
#include "algorithms/chooser.hpp"
#include "messages/hash.hpp"

namespace troupe {

/// One rank's cache, used only on the event loop. It has two levels. Programs are keyed by the call's count
/// and Signature (its kind, type, operator, root rank and so on). Plans are cached separately, since calls of
/// different sizes can share one.
class ProgramCache {
 public:
  /// Owns what a Program points to. A call that outlasts its entry keeps a reference.
  struct Storage {
    std::shared_ptr<const Plan> plan;
    ResolvedPlan resolved;
  };

  struct Entry {
    /// The key: the signature as the caller gave it, and the count.
    Signature request;
    std::size_t count = 0;
    /// `request`, with the id of the chosen algorithm in its `plan` field. That field is 0 in an unused
    /// entry.
    Signature planned;
    Program program;
    std::shared_ptr<Storage> storage;
    /// The call runs as turns that overlap (turn_scheduler.hpp), and not alone. All ranks decide this alike.
    bool overlaps = false;
    /// If it does, the most that one turn sends, or takes in scratch space.
    std::size_t turn_bytes = 0;
  };

  /// `ports` are the rank's connections, and `group` has the communicator's size and topology.
  ProgramCache(Ports& ports, const CommunicatorInfo& group) : ports_(ports), group_(group), chooser_(group) {}

  /// Returns the call's entry, which is valid until the next `find`. On a miss, it also starts to connect to
  /// the plan's peers. Call it before the call's sequence number is set in its signature, because the whole
  /// signature is compared, and a numbered one would never match.
  const Entry& find(const Call& call) {
    const Signature& request = call.signature;
    const std::uint64_t mixed = (call.count + request.root()) * 16 + static_cast<std::uint64_t>(request.kind);
    // Fibonacci hashing: the top bits of the product choose the set.
    Set& set = sets_[mixed * golden_gamma >> (64 - index_bits)];
    for (const Entry& entry : set.entries) {
      if (entry.count == call.count && entry.request == request && entry.planned.plan != 0) return entry;
    }
    return make(set.entries[set.replaced++ % set.entries.size()], call);
  }

  /// Says that later calls may have their buffers in windows (zero_copy.hpp). All ranks must say so before
  /// the same call.
  void expect_windows();

 private:
  static constexpr int index_bits = 4;

  /// The cache is four-way set-associative, so that calls which alternate do not evict each other.
  struct Set {
    std::array<Entry, 4> entries;
    /// The number of misses in this set, which replace its entries in turn.
    std::size_t replaced = 0;
  };

  /// Builds the call's program in `entry`, replacing what was there.
  [[gnu::noinline]] const Entry& make(Entry& entry, const Call& call);
  const std::shared_ptr<const Plan>& plan_for(const AlgorithmSpec& spec, const PlanParams& params);
  /// Whether a call with this plan and these sizes should overlap with others.
  [[nodiscard]] bool should_overlap(const Program& program, const PayloadSize& payload) const;
  void forget_programs();

  Ports& ports_;
  const CommunicatorInfo& group_;
  AlgorithmChooser chooser_;
  /// Keyed by the algorithm's id, the pattern of communication (such as all-reduce), the root rank, and
  /// whether the plan is pipelined over several chunks.
  std::map<std::tuple<std::uint32_t, Pattern, int, bool>, std::shared_ptr<const Plan>> plans_;
  /// About the number of steps in `plans_`. Past 100,000, the whole cache is dropped.
  std::size_t cached_steps_ = 0;
  bool expects_windows_ = false;
  std::array<Set, 1U << index_bits> sets_;
};

}  // namespace troupe
