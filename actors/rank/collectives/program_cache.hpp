// Chooses the algorithm for a collective call and builds its Program, which the Executor runs. A program is a
// plan (this rank's list of steps, with no sizes) plus the sizes and the reduction for one count and type.
// Recent programs are cached, so that a repeated call does no planning.
#pragma once

#include <bit>
#include <cstring>
#include <map>
#include <tuple>

#include "actors/rank/collectives/executor.hpp"
#include "actors/rank/collectives/fifo_cache.hpp"
#include "algorithms/chooser.hpp"

namespace troupe {

/// One rank's cache, used only on the event loop. It has three levels. A program serves one count
/// and Signature (the call's kind, type, operator, root rank and so on). A choice of algorithm serves a range
/// of counts, and a plan serves all counts and types. What a call gets never depends on what was cached.
class ProgramCache {
 public:
  /// In a call on GPU memory, one chunk of every block must fit in a part of the staging buffer.
  static constexpr std::size_t max_gpu_turn_bytes = 2U << 20;

  /// Owns what a Program points to. A call that outlasts its entry keeps a reference.
  struct Storage {
    std::shared_ptr<const Plan> plan;
    ResolvedPlan resolved;
  };

  struct Entry {
    /// The key: the signature as the caller gave it, and the count.
    Signature request;
    std::size_t count = 0;
    /// `request`, with the id of the chosen algorithm in its `plan` field.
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
    // Either count alone is the same for many calls with unequal parts.
    const std::uint64_t hash = hash_of(call.signature) + call.count + call.signature.count;
    const Entry* const known = programs_.find(hash, [&](const Entry& entry) {
      return entry.count == call.count && entry.request == call.signature;
    });
    return known != nullptr ? *known : add_program(call, hash);
  }

  /// Says that later calls may have their buffers in windows (zero_copy.hpp). All ranks must say so before
  /// the same call.
  void expect_windows();

 private:
  /// The algorithm for a range of counts, and what their programs have in common.
  struct CachedChoice {
    /// The key, with `payload.element_bytes`: the signature as the caller gave it, but with a count of 0.
    Signature request;
    CountRange counts;
    PayloadSize payload;
    kernels::Reduction reduction{};
    std::uint32_t algorithm = 0;
    /// Set if all counts in the range take one turn, and their entries differ from `largest` only in sizes.
    /// The storage of `largest` then has the plan's steps, for `ResolvedPlan::fill_from`.
    bool has_model = false;
    std::size_t chunk_alignment = 0;
    Entry largest;
  };

  /// Hashes all of a signature but its count and its number.
  static std::uint64_t hash_of(const Signature& request) {
    std::uint64_t kind_to_label = 0;
    static_assert(offsetof(Signature, kind) + sizeof kind_to_label == sizeof request);
    std::memcpy(&kind_to_label, reinterpret_cast<const std::byte*>(&request) + offsetof(Signature, kind),
                sizeof kind_to_label);
    // The fields go to different bits, above those of a small count.
    return std::rotl(kind_to_label, 32) + (static_cast<std::uint32_t>(request.root()) << 20) + request.plan;
  }

  [[gnu::noinline, gnu::flatten]] const Entry& add_program(const Call& call, std::uint64_t hash);
  const CachedChoice& choice_for(const Call& call);
  /// Chooses the call's algorithm, and overwrites `choice`.
  [[gnu::noinline]] void choose(CachedChoice& choice, const Call& call);
  /// Overwrites the entry with the program for a call like `call` that has `count` elements. Returns true if
  /// the program's steps may be cached, but leaves it to the caller to resolve them.
  [[gnu::noinline]] bool build(Entry& entry, const CachedChoice& choice, const Call& call, std::size_t count);
  const std::shared_ptr<const Plan>& plan_for(const AlgorithmSpec& spec, const PlanParams& params);
  /// Whether a call with this plan and these sizes should overlap with others.
  [[nodiscard]] bool should_overlap(const Program& program, const PayloadSize& payload) const;
  [[gnu::noinline]] void forget_programs();

  Ports& ports_;
  const CommunicatorInfo& group_;
  AlgorithmChooser chooser_;
  /// Keyed by the algorithm's id, the pattern of communication (such as all-reduce), the root rank, and
  /// whether the plan is pipelined over several chunks.
  std::map<std::tuple<std::uint32_t, Pattern, int, bool>, std::shared_ptr<const Plan>> plans_;
  /// About the number of steps in `plans_`. Past 100,000, the whole cache is dropped.
  std::size_t cached_steps_ = 0;
  bool expects_windows_ = false;
  FifoCache<Entry, 128> programs_;
  FifoCache<CachedChoice, 128> choices_;
};

}  // namespace troupe
