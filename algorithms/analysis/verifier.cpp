#include "algorithms/analysis/verifier.hpp"

#include <fmt/core.h>

#include <functional>
#include <stdexcept>

#include "algorithms/planner/planner.hpp"
#include "messages/hash.hpp"

namespace troupe {
namespace {

// The symbolic value of one chunk. Each rank's contribution is a random number, so `sum` identifies which
// contributions a value holds and how often, and `order` identifies the order in which they were combined. A
// wrong value passes by chance about once in 2^64.
struct Symbol {
  void fold(const Symbol& right) {
    sum += right.sum;
    order = mix64(order * 3 + mix64(right.order));
    terms += right.terms;
    is_in_rank_order = is_in_rank_order && right.is_in_rank_order && last_rank + 1 == right.first_rank;
    last_rank = right.last_rank;
  }

  std::uint64_t sum = 0;
  std::uint64_t order = 0;
  /// The number of contributions; 0 if nothing has been written.
  int terms = 0;
  /// The chunk that the value belongs to, numbered across all calls.
  std::uint32_t chunk = 0;
  bool partial = false;
  /// In a barrier, an index into `known_`: the set of ranks that the sender knew to have entered.
  std::uint32_t witnesses = 0;
  /// The ranks of the leftmost and rightmost contributions, and whether those between them count up by one.
  int first_rank = 0;
  int last_rank = 0;
  bool is_in_rank_order = true;
};

struct Flaw : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Tracks all ranks' outputs and scratch space during one call, and throws a Flaw at the first mistake.
class CallVerifier {
 public:
  // If the call `overlaps` with others, each of its turns has scratch space of its own.
  CallVerifier(const PlannedCall& call, std::uint32_t first_chunk, bool overlaps)
      : call_(call),
        ranks_(static_cast<int>(call.plans.size())),
        chunks_in_block_(std::max<std::size_t>(call.chunking.block, 1)),
        first_chunk_(first_chunk),
        scratch_copies_(overlaps ? call.chunking.turns : 1),
        outputs_(ranks_),
        scratch_(ranks_) {
    for (int rank = 0; rank < ranks_; ++rank)
      scratch_[rank].resize(call.plans[rank].scratch_cells * scratch_copies_);
    if (call.pattern != Pattern::barrier) return;
    for (int rank = 0; rank < ranks_; ++rank) known_.emplace_back(ranks_).at(rank) = true;
  }

  [[nodiscard]] std::uint32_t chunks() const {
    return static_cast<std::uint32_t>(call_.plans[0].layout.blocks * chunks_in_block_);
  }

  void act(const StepContext& context, const std::vector<Symbol>& received, std::vector<Symbol>& sent) {
    if (context.slice.block < 0 || context.slice.block >= call_.plans[0].layout.blocks)
      fail(context, "has no such block");
    auto next = received.begin();
    Symbol value;
    for (const Operand& source : context.plan.sources(context.step)) {
      const Symbol operand = source.place == Place::peer ? *next++ : load(context, source);
      if (source.place == Place::peer &&
          (operand.chunk != number_of(context.slice) || operand.partial != source.partial)) {
        fail(context,
             fmt::format("reads a frame from rank {} that was meant for another step", source.index));
      }
      if (call_.pattern == Pattern::barrier) {
        if (source.place == Place::peer) learn(context.rank, operand.witnesses);
      } else if (context.step.source_count > 1 && operand.terms > 1 && !operand.partial) {
        fail(context, "reduces a value that was already rounded");
      }
      value.terms == 0 ? void(value = operand) : value.fold(operand);
    }
    value.chunk = number_of(context.slice);
    if (call_.pattern == Pattern::barrier) {
      value.witnesses = static_cast<std::uint32_t>(known_.size());
      known_.push_back(known_[context.rank]);
    }
    const bool was_partial = value.partial;
    for (const Operand& sink : context.plan.sinks(context.step)) {
      value.partial = sink.partial;
      if (sink.partial && !context.plan.layout.has_partials && reduces(call_.pattern))
        fail(context, "has no room for accumulators");
      // Only a partial sink keeps a 16-bit float's extra precision, and a later copy cannot restore it.
      if (sink.partial && context.step.source_count == 1 && value.terms > 1 && !was_partial)
        fail(context, "widens a value that was already rounded");
      sink.place == Place::peer ? sent.push_back(value) : store(context, sink, value);
      // In all_to_all, the receiver numbers each block by its sender.
      if (sink.place == Place::peer && call_.pattern == Pattern::all_to_all) {
        sent.back().chunk = number_of({context.rank, 0, context.slice.first, 1});
      }
    }
  }

  void check_outputs(bool strict) {
    if (call_.pattern == Pattern::barrier) return check_barrier();
    for (int block = 0; block < call_.plans[0].layout.blocks; ++block) {
      for (std::size_t first = 0; first < call_.chunking.elements_in(block); ++first)
        check_chunk({block, 0, first, 1}, strict);
    }
  }

  [[nodiscard]] std::uint64_t order_of_outputs() const {
    std::uint64_t hash = 0;
    for (const std::vector<Symbol>& symbols : outputs_) {
      for (const Symbol& symbol : symbols) hash = hash_combine(hash, symbol.order);
    }
    return hash;
  }

 private:
  [[noreturn]] void fail(const StepContext& context, std::string_view what) const {
    throw Flaw(fmt::format("in {}, step {} of rank {} (block {}, chunk {}) {}", name_of(call_.pattern),
                           &context.step - context.plan.steps.data(), context.rank, context.slice.block,
                           context.slice.first, what));
  }

  [[nodiscard]] std::uint32_t number_of(const ChunkRange& slice) const {
    return first_chunk_ + static_cast<std::uint32_t>(slice.block * chunks_in_block_ + slice.first);
  }

  [[nodiscard]] Symbol contribution(int rank, const ChunkRange& slice) const {
    const std::uint64_t random = mix64((std::uint64_t{number_of(slice)} << 32 | rank) + golden_gamma);
    return {.sum = random,
            .order = random,
            .terms = 1,
            .chunk = number_of(slice),
            .first_rank = rank,
            .last_rank = rank};
  }

  [[nodiscard]] bool has_input(int rank, int block) const {
    const Pattern pattern = call_.pattern;
    if (pattern == Pattern::broadcast || pattern == Pattern::scatter) return rank == call_.root;
    return pattern == Pattern::all_gather || pattern == Pattern::gather ? rank == block : true;
  }

  Symbol& output_of(int rank, const ChunkRange& slice) {
    outputs_[rank].resize(chunks());
    return outputs_[rank][number_of(slice) - first_chunk_];
  }

  Symbol& cell_of(const StepContext& context, const Operand& operand) {
    if (operand.place == Place::output) {
      if (!receives(call_.pattern, context.rank, call_.root, context.slice.block))
        fail(context, "has no output for this block");
      return output_of(context.rank, context.slice);
    }
    const std::size_t cell =
        operand.cell(context.slice.turn) * scratch_copies_ + context.slice.turn % scratch_copies_;
    if (cell >= scratch_[context.rank].size()) fail(context, "is outside the scratch space");
    return scratch_[context.rank][cell];
  }

  Symbol load(const StepContext& context, const Operand& source) {
    if (source.place != Place::input) {
      const Symbol& kept = cell_of(context, source);
      if (kept.terms == 0) fail(context, "reads what was never written");
      if (kept.chunk != number_of(context.slice) || kept.partial != source.partial)
        fail(context, "reads what a write has raced over");
      return kept;
    }
    if (!has_input(context.rank, context.slice.block)) fail(context, "has no input for this block");
    const Symbol own = contribution(context.rank, context.slice);
    if (receives(call_.pattern, context.rank, call_.root, context.slice.block)) {
      const Symbol& alias = output_of(context.rank, context.slice);
      if (alias.terms != 0 && alias.sum != own.sum)
        fail(context, "reads an input that, in place, a write has raced over");
    }
    return own;
  }

  void store(const StepContext& context, const Operand& sink, const Symbol& value) {
    if (sink.place == Place::input) fail(context, "writes to the input");
    if (sink.place == Place::output && sink.partial) fail(context, "writes accumulators to the output");
    cell_of(context, sink) = value;
  }

  void learn(int rank, std::uint32_t witnesses) {
    for (int other = 0; other < ranks_; ++other)
      known_[rank][other] = known_[rank][other] || known_[witnesses][other];
  }

  void check_barrier() const {
    for (int rank = 0; rank < ranks_; ++rank) {
      const auto missed = std::find(known_[rank].begin(), known_[rank].end(), false) - known_[rank].begin();
      if (missed < ranks_)
        throw Flaw(fmt::format("rank {} may leave the barrier before rank {} enters it", rank, missed));
    }
  }

  [[nodiscard]] Symbol expected(int rank, const ChunkRange& slice) const {
    const Pattern pattern = call_.pattern;
    if (pattern == Pattern::all_to_all) return contribution(slice.block, {rank, 0, slice.first, 1});
    if (pattern == Pattern::all_gather || pattern == Pattern::gather) return contribution(slice.block, slice);
    Symbol all = contribution(reduces(pattern) ? 0 : call_.root, slice);
    const int end = pattern == Pattern::scan ? rank + 1 : pattern == Pattern::exclusive_scan ? rank : ranks_;
    for (int other = 1; reduces(pattern) && other < end; ++other) all.fold(contribution(other, slice));
    return all;
  }

  void check_chunk(const ChunkRange& slice, bool strict) {
    Symbol wanted;
    std::optional<std::uint64_t> order;
    for (int rank = 0; rank < ranks_; ++rank) {
      if (!receives(call_.pattern, rank, call_.root, slice.block)) continue;
      const Symbol& held = output_of(rank, slice);
      if (call_.pattern == Pattern::broadcast && rank == call_.root && held.terms == 0) continue;
      const bool differs_by_rank = call_.pattern == Pattern::all_to_all || is_scan(call_.pattern);
      if (wanted.terms == 0 || differs_by_rank) wanted = expected(rank, slice);
      if (!order || !reduces(call_.pattern) || differs_by_rank) order = strict ? wanted.order : held.order;
      const bool is_swapped = call_.keeps_operand_order && !held.is_in_rank_order;
      if (held.sum == wanted.sum && held.terms == wanted.terms && held.order == order && !is_swapped)
        continue;
      const std::string_view what = held.terms < wanted.terms   ? "lacks a contribution"
                                    : held.terms > wanted.terms ? "has a contribution too many"
                                    : held.sum != wanted.sum    ? "has the wrong contributions"
                                    : strict                    ? "is not a left fold in rank order"
                                    : is_swapped                ? "has its operands out of rank order"
                                                 : "is reduced in another order than on other ranks";
      throw Flaw(fmt::format("after {}, the output of rank {} (block {}, chunk {}) {}",
                             name_of(call_.pattern), rank, slice.block, slice.first, what));
    }
  }

  const PlannedCall& call_;
  int ranks_;
  std::size_t chunks_in_block_;
  std::uint32_t first_chunk_;
  std::size_t scratch_copies_;
  std::vector<std::vector<Symbol>> outputs_;
  std::vector<std::vector<Symbol>> scratch_;
  /// For a barrier: sets of ranks known to have entered. The first entries are each rank's current knowledge,
  /// and the rest are snapshots that frames refer to.
  std::vector<std::vector<bool>> known_;
};

void check_layouts(const PlannedCall& call) {
  for (const Plan& plan : call.plans) {
    if (plan.layout != call.plans[0].layout) throw Flaw("the ranks' plans cut the buffers differently");
  }
}

template <class Simulator>
std::string find_flaw_with(Simulator simulator, std::span<const PlannedCall> calls, std::size_t depth,
                           bool strict) {
  try {
    std::vector<CallVerifier> verifiers;
    std::uint32_t chunks = 0;
    for (const PlannedCall& call : calls) {
      check_layouts(call);
      chunks +=
          verifiers.emplace_back(call, chunks, std::is_same_v<Simulator, OverlapSimulator<Symbol>>).chunks();
    }
    const std::vector<BlockedRank> blocked = simulator.run(
        [&](const StepContext& context, const std::vector<Symbol>& received, std::vector<Symbol>& sent) {
          verifiers[context.call].act(context, received, sent);
        });
    if (!blocked.empty()) {
      const BlockedRank& first_blocked = blocked[0];
      return fmt::format("deadlock at depth {}: in {}, rank {} waits for {} from rank {}", depth,
                         name_of(calls[first_blocked.call].pattern), first_blocked.rank,
                         first_blocked.sending ? "credit" : "a frame", first_blocked.peer);
    }
    if (const auto [sender, receiver] = simulator.unread(); sender >= 0) {
      return fmt::format("rank {} never reads a frame from rank {}", receiver, sender);
    }
    for (CallVerifier& verifier : verifiers) verifier.check_outputs(strict);
    return {};
  } catch (const Flaw& flaw) {
    return flaw.what();
  }
}

}  // namespace

PlannedCall make_planned_call(const AlgorithmSpec& spec, const Topology& topology, PlanParams params,
                              std::size_t chunks, bool overlaps) {
  PlannedCall call{
      with_equal_counts(params.pattern), params.root, {}, {}, spec.keeps_operand_order(params.pattern)};
  params.size = topology.ranks();
  const PlanLayout layout = make_plan(spec, topology, params).layout;
  Chunking& chunking = call.chunking;
  chunking.blocks_are_slices = has_one_vector(params.pattern);
  chunking.total =
      params.pattern == Pattern::barrier ? 0 : chunks * (chunking.blocks_are_slices ? 1 : layout.blocks);
  chunking.block = (chunking.total + layout.blocks - 1) / layout.blocks;
  chunking.turns = std::max<std::size_t>((chunking.block + layout.parts - 1) / layout.parts, 1);
  params.pipelined = chunking.turns > 1 && !overlaps;
  for (params.rank = 0; params.rank < params.size; ++params.rank)
    call.plans.push_back(make_plan(spec, topology, params));
  return call;
}

std::string find_flaw(std::span<const PlannedCall> calls, std::size_t depth, bool strict) {
  return find_flaw_with(PlanSimulator<Symbol>(calls, depth), calls, depth, strict);
}

std::string find_flaw(std::span<const PlannedCall> calls, const OverlapModel& model, bool strict) {
  return find_flaw_with(OverlapSimulator<Symbol>(calls, model), calls, model.depth, strict);
}

std::uint64_t reduction_order(const PlannedCall& call) {
  CallVerifier verifier(call, 0, false);
  PlanSimulator<Symbol>({&call, 1}, SIZE_MAX).run(std::bind_front(&CallVerifier::act, &verifier));
  return verifier.order_of_outputs();
}

}  // namespace troupe
