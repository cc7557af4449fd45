#include "algorithms/verifier.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "algorithms/planner.hpp"
#include "platform/hash/mix.hpp"

namespace troupe {
namespace {

// Each contribution is a random number. `sum` then tells which are in a value, and how often, and `order` how
// they were combined; both are wrong by chance once in 2^64.
struct Symbol {
  void fold(const Symbol& right) {
    sum += right.sum;
    order = mix64(order * 3 + mix64(right.order));
    terms += right.terms;
  }

  std::uint64_t sum = 0;
  std::uint64_t order = 0;
  /// 0 where nothing has been written.
  int terms = 0;
  /// The chunk that it is for, numbered over all calls.
  std::uint32_t chunk = 0;
  bool partial = false;
  /// In a barrier: the ranks known to have entered.
  std::uint32_t witnesses = 0;
};

struct Flaw : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Stage {
 public:
  Stage(const Scene& scene, std::uint32_t first_chunk)
      : scene_(scene),
        ranks_(static_cast<int>(scene.plans.size())),
        chunks_in_block_(std::max<std::size_t>(scene.schedule.block, 1)),
        first_chunk_(first_chunk),
        outputs_(ranks_),
        scratch_(ranks_) {
    for (int rank = 0; rank < ranks_; ++rank) scratch_[rank].resize(scene.plans[rank].scratch_cells);
    if (scene.pattern != Pattern::barrier) return;
    for (int rank = 0; rank < ranks_; ++rank) known_.emplace_back(ranks_).at(rank) = true;
  }

  [[nodiscard]] std::uint32_t chunks() const {
    return static_cast<std::uint32_t>(scene_.plans[0].layout.blocks * chunks_in_block_);
  }

  void act(const Cue& cue, const std::vector<Symbol>& received, std::vector<Symbol>& sent) {
    if (cue.slice.block < 0 || cue.slice.block >= scene_.plans[0].layout.blocks)
      fail(cue, "has no such block");
    auto next = received.begin();
    Symbol value;
    for (const Operand& source : cue.plan.sources(cue.step)) {
      const Symbol operand = source.place == Place::peer ? *next++ : load(cue, source);
      if (source.place == Place::peer &&
          (operand.chunk != number_of(cue.slice) || operand.partial != source.partial)) {
        fail(cue, fmt::format("reads a frame from rank {} that was meant for another step", source.index));
      }
      if (scene_.pattern == Pattern::barrier) {
        if (source.place == Place::peer) learn(cue.rank, operand.witnesses);
      } else if (cue.step.source_count > 1 && operand.terms > 1 && !operand.partial) {
        fail(cue, "reduces a value that was already rounded");
      }
      value.terms == 0 ? void(value = operand) : value.fold(operand);
    }
    value.chunk = number_of(cue.slice);
    if (scene_.pattern == Pattern::barrier) {
      value.witnesses = static_cast<std::uint32_t>(known_.size());
      known_.push_back(known_[cue.rank]);
    }
    for (const Operand& sink : cue.plan.sinks(cue.step)) {
      value.partial = sink.partial;
      if (sink.partial && !cue.plan.layout.has_partials && reduces(scene_.pattern))
        fail(cue, "has no room for accumulators");
      sink.place == Place::peer ? sent.push_back(value) : store(cue, sink, value);
      // In all_to_all a receiver numbers its blocks by their senders.
      if (sink.place == Place::peer && scene_.pattern == Pattern::all_to_all) {
        sent.back().chunk = number_of({cue.rank, 0, cue.slice.first, 1});
      }
    }
  }

  void check_outputs(bool strict) {
    if (scene_.pattern == Pattern::barrier) return check_barrier();
    for (int block = 0; block < scene_.plans[0].layout.blocks; ++block) {
      for (std::size_t first = 0; first < scene_.schedule.elements_in(block); ++first)
        check_chunk({block, 0, first, 1}, strict);
    }
  }

 private:
  [[noreturn]] void fail(const Cue& cue, std::string_view what) const {
    throw Flaw(fmt::format("in {}, step {} of rank {} (block {}, chunk {}) {}", name_of(scene_.pattern),
                           &cue.step - cue.plan.steps.data(), cue.rank, cue.slice.block, cue.slice.first,
                           what));
  }

  [[nodiscard]] std::uint32_t number_of(const Slice& slice) const {
    return first_chunk_ + static_cast<std::uint32_t>(slice.block * chunks_in_block_ + slice.first);
  }

  [[nodiscard]] Symbol contribution(int rank, const Slice& slice) const {
    const std::uint64_t random = mix64((std::uint64_t{number_of(slice)} << 32 | rank) + golden_gamma);
    return {random, random, 1, number_of(slice)};
  }

  [[nodiscard]] bool has_input(int rank, int block) const {
    const Pattern pattern = scene_.pattern;
    if (pattern == Pattern::broadcast || pattern == Pattern::scatter) return rank == scene_.root;
    return pattern == Pattern::all_gather || pattern == Pattern::gather ? rank == block : true;
  }

  Symbol& output_of(int rank, const Slice& slice) {
    outputs_[rank].resize(chunks());
    return outputs_[rank][number_of(slice) - first_chunk_];
  }

  Symbol& cell_of(const Cue& cue, const Operand& operand) {
    if (operand.place == Place::output) {
      if (!receives(scene_.pattern, cue.rank, scene_.root, cue.slice.block))
        fail(cue, "has no output for this block");
      return output_of(cue.rank, cue.slice);
    }
    if (operand.cell(cue.slice.turn) >= scratch_[cue.rank].size()) fail(cue, "is outside the scratch space");
    return scratch_[cue.rank][operand.cell(cue.slice.turn)];
  }

  Symbol load(const Cue& cue, const Operand& source) {
    if (source.place != Place::input) {
      const Symbol& kept = cell_of(cue, source);
      if (kept.terms == 0) fail(cue, "reads what was never written");
      if (kept.chunk != number_of(cue.slice) || kept.partial != source.partial)
        fail(cue, "reads what a write has raced over");
      return kept;
    }
    if (!has_input(cue.rank, cue.slice.block)) fail(cue, "has no input for this block");
    const Symbol own = contribution(cue.rank, cue.slice);
    if (receives(scene_.pattern, cue.rank, scene_.root, cue.slice.block)) {
      const Symbol& alias = output_of(cue.rank, cue.slice);
      if (alias.terms != 0 && alias.sum != own.sum)
        fail(cue, "reads an input that, in place, a write has raced over");
    }
    return own;
  }

  void store(const Cue& cue, const Operand& sink, const Symbol& value) {
    if (sink.place == Place::input) fail(cue, "writes to the input");
    if (sink.place == Place::output && sink.partial) fail(cue, "writes accumulators to the output");
    cell_of(cue, sink) = value;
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

  [[nodiscard]] Symbol expected(int rank, const Slice& slice) const {
    const Pattern pattern = scene_.pattern;
    if (pattern == Pattern::all_to_all) return contribution(slice.block, {rank, 0, slice.first, 1});
    if (pattern == Pattern::all_gather || pattern == Pattern::gather) return contribution(slice.block, slice);
    Symbol all = contribution(reduces(pattern) ? 0 : scene_.root, slice);
    for (int other = 1; reduces(pattern) && other < ranks_; ++other) all.fold(contribution(other, slice));
    return all;
  }

  void check_chunk(const Slice& slice, bool strict) {
    Symbol due;
    std::optional<std::uint64_t> order;
    for (int rank = 0; rank < ranks_; ++rank) {
      if (!receives(scene_.pattern, rank, scene_.root, slice.block)) continue;
      const Symbol& held = output_of(rank, slice);
      if (scene_.pattern == Pattern::broadcast && rank == scene_.root && held.terms == 0) continue;
      if (due.terms == 0 || scene_.pattern == Pattern::all_to_all) due = expected(rank, slice);
      if (!order || !reduces(scene_.pattern)) order = strict ? due.order : held.order;
      if (held.sum == due.sum && held.terms == due.terms && held.order == order) continue;
      const std::string_view what = held.terms < due.terms   ? "lacks a contribution"
                                    : held.terms > due.terms ? "has a contribution too many"
                                    : held.sum != due.sum    ? "has the wrong contributions"
                                    : strict                 ? "is not a left fold in rank order"
                                             : "is reduced in another order than on other ranks";
      throw Flaw(fmt::format("after {}, the output of rank {} (block {}, chunk {}) {}",
                             name_of(scene_.pattern), rank, slice.block, slice.first, what));
    }
  }

  const Scene& scene_;
  int ranks_;
  std::size_t chunks_in_block_;
  std::uint32_t first_chunk_;
  std::vector<std::vector<Symbol>> outputs_;
  std::vector<std::vector<Symbol>> scratch_;
  /// For a barrier: what each rank knows now, and then what each frame's sender knew.
  std::vector<std::vector<bool>> known_;
};

void check_layouts(const Scene& scene) {
  for (const Plan& plan : scene.plans) {
    if (plan.layout != scene.plans[0].layout) throw Flaw("the ranks' plans cut the buffers differently");
  }
}

}  // namespace

Scene make_scene(const Recipe& recipe, const Topology& topology, Role role, std::size_t chunks) {
  Scene scene{role.pattern, role.root, {}, {}};
  role.size = topology.ranks();
  const Layout layout = make_plan(recipe, topology, role).layout;
  Schedule& schedule = scene.schedule;
  schedule.one_vector = has_one_vector(role.pattern);
  schedule.total = role.pattern == Pattern::barrier ? 0 : chunks * (schedule.one_vector ? 1 : layout.blocks);
  schedule.block = (schedule.total + layout.blocks - 1) / layout.blocks;
  schedule.turns = std::max<std::size_t>((schedule.block + layout.parts - 1) / layout.parts, 1);
  role.pipelined = schedule.turns > 1;
  for (role.rank = 0; role.rank < role.size; ++role.rank)
    scene.plans.push_back(make_plan(recipe, topology, role));
  return scene;
}

std::string find_flaw(std::span<const Scene> scenes, std::size_t depth, bool strict) {
  try {
    std::vector<Stage> stages;
    std::uint32_t chunks = 0;
    for (const Scene& scene : scenes) {
      check_layouts(scene);
      chunks += stages.emplace_back(scene, chunks).chunks();
    }
    Rehearsal<Symbol> rehearsal(scenes, depth);
    const std::vector<Stall> stalls =
        rehearsal.run([&](const Cue& cue, const std::vector<Symbol>& received, std::vector<Symbol>& sent) {
          stages[cue.scene].act(cue, received, sent);
        });
    if (!stalls.empty()) {
      const Stall& stall = stalls[0];
      return fmt::format("deadlock at depth {}: in {}, rank {} waits for {} from rank {}", depth,
                         name_of(scenes[stall.scene].pattern), stall.rank,
                         stall.sending ? "credit" : "a frame", stall.peer);
    }
    if (const auto [sender, receiver] = rehearsal.unread(); sender >= 0) {
      return fmt::format("rank {} never reads a frame from rank {}", receiver, sender);
    }
    for (Stage& stage : stages) stage.check_outputs(strict);
    return {};
  } catch (const Flaw& flaw) {
    return flaw.what();
  }
}

}  // namespace troupe
