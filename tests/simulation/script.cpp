#include "tests/simulation/script.hpp"

#include <algorithm>

#include "algorithms/chooser.hpp"
#include "messages/hash.hpp"

namespace troupe::sim {
namespace {

using enum CallKind;

constexpr Element poison = 0xdeadbeef;

// Each rank's data form an arithmetic series. So does their sum, which makes the expected result cheap to
// compute.
struct Series {
  static Series of(const ScriptedCall& scripted, int rank) {
    const std::uint64_t bits = hash_combine(scripted.salt + scripted.count, rank);
    return {static_cast<Element>(bits), static_cast<Element>(bits >> 32)};
  }
  static Series sum(const ScriptedCall& scripted, int ranks) {
    Series total;
    for (int rank = 0; rank < ranks; ++rank) {
      total.first += of(scripted, rank).first;
      total.step += of(scripted, rank).step;
    }
    return total;
  }
  void append_to(std::vector<Element>& data, std::size_t from, std::size_t count) const {
    data.resize(data.size() + count);
    auto index = static_cast<Element>(from);
    for (Element& element : std::span(data).last(count)) element = first + index++ * step;
  }

  Element first = 0;
  Element step = 0;
};

// Returns the id of a random algorithm that supports the pattern, or 0 to let the rank choose.
std::uint32_t random_plan(Rng& rng, Pattern pattern, bool strict) {
  const auto some = [&] { return algorithms()[rng.below(algorithms().size())]; };
  for (int tries = rng.chance(0.1) ? 0 : 20; tries > 0; --tries) {
    const Combinator how = rng.pick({Combinator::sequence, Combinator::parallel});
    const AlgorithmSpec spec =
        rng.chance(0.8) ? AlgorithmSpec(*some()) : AlgorithmSpec(how, {some(), some()});
    if (spec.unsupported_reason(pattern, strict).empty()) return spec.id();
  }
  return 0;
}

ScriptedCall random_call(Rng& rng, const CommunicatorInfo& group, ScriptFeatures features) {
  ScriptedCall scripted;
  scripted.kind = rng.pick({barrier, broadcast, all_reduce, all_reduce, reduce, all_gather, gather,
                            reduce_scatter, scatter, all_to_all, scan, exclusive_scan, gatherv, scatterv});
  if (features.messages && rng.chance(0.4)) scripted.kind = rng.chance(0.1) ? recv : send;
  if (features.windows && rng.chance(0.3)) scripted.kind = rng.pick({put, get});
  if (features.splits && rng.chance(0.3)) scripted.kind = split;
  scripted.salt = rng.next_u64();
  scripted.waits = scripted.kind == split || rng.chance(0.5);
  // The sizes straddle two thresholds. Above 2,048 elements a chunk may go through a window, and above 4,096
  // a message waits for its receive.
  scripted.count = rng.below(rng.pick({4, 300, scripted.kind == send ? 9000 : 1500}));
  if (features.bursts) {
    scripted.waits = scripted.kind == split || rng.chance(0.1);
    if (rng.chance(0.3)) scripted.slow_rank = rng.below(group.size());
    // With the smallest chunks, this is enough for the turn's number in a frame to wrap around.
    if (rng.chance(0.02)) scripted.count = 4200;
  }
  if (features.large_chunks && rng.chance(0.7)) scripted.count = 8192 * rng.between(1, 6) + rng.below(3);
  scripted.in_window = features.windows && is_collective(scripted.kind) && rng.chance(0.6);
  if (scripted.in_window) scripted.count += 2048;
  if (features.direct_copies && is_one_sided(scripted.kind) && rng.chance(0.8)) {
    scripted.in_window = true;
    scripted.overwrites = rng.chance(0.5);
    // An RDMA link cuts a copy of more than 65,536 elements into several packets.
    if (rng.chance(0.05)) scripted.count += 65536;
  }
  if (scripted.kind == barrier) scripted.count = 0;
  if (!is_collective(scripted.kind) || has_root(pattern_of(scripted.kind)))
    scripted.root = rng.below(group.size());
  if (!is_collective(scripted.kind)) return scripted;
  scripted.plan = random_plan(rng, pattern_of(scripted.kind), group.strict);
  scripted.in_place =
      scripted.kind == broadcast ||
      ((scripted.kind == all_reduce || scripted.kind == all_to_all || is_scan(pattern_of(scripted.kind))) &&
       rng.chance(0.4));
  scripted.is_tile = scripted.kind == all_reduce && rng.chance(0.1);
  return scripted;
}

}  // namespace

Script Script::generate(std::uint64_t key, const CommunicatorInfo& group, ScriptFeatures features) {
  Rng rng(key);
  Script script;
  const auto add_barrier = [&] {
    script.calls.push_back({.plan = random_plan(rng, Pattern::barrier, group.strict)});
  };
  add_barrier();
  for (int left = rng.between(1, features.bursts ? 12 : 5); left > 0; --left) {
    ScriptedCall& scripted = script.calls.emplace_back(random_call(rng, group, features));
    scripted.offset = script.window_elements;
    // A put or a get has the part that the peer accesses, and may also have its own buffer and a part of
    // zeros.
    if (is_one_sided(scripted.kind)) script.window_elements += scripted.count * (scripted.in_window ? 3 : 1);
    if (scripted.in_window && is_collective(scripted.kind))
      script.window_elements +=
          scripted.count * (has_one_vector(pattern_of(scripted.kind)) ? 2 : 2 * group.size());
  }
  script.calls.back().waits = true;
  add_barrier();
  return script;
}

// Choose the algorithms once, here. A thousand ranks in one thread would take minutes to repeat the choice.
Script Script::plain(std::uint64_t key, const CommunicatorInfo& group, int barriers) {
  constexpr std::size_t count = 1024;
  AlgorithmChooser chooser(group);
  const ScriptedCall barrier_call{.plan = chooser.choose(Pattern::barrier, {}).spec.id()};
  const AlgorithmSpec spec =
      chooser.choose(Pattern::all_reduce, {count, sizeof(Element), sizeof(Element)}).spec;
  Script script{std::vector(2 + barriers, barrier_call)};
  script.calls[1] = {.kind = all_reduce, .count = count, .plan = spec.id(), .salt = key};
  return script;
}

void fill_window(const Script& script, int rank, Element* window) {
  for (const ScriptedCall& scripted : script.calls) {
    std::vector<Element> data;
    if (scripted.kind == get) Series::of(scripted, rank).append_to(data, 0, scripted.count);
    std::ranges::copy(data, window + scripted.offset);
  }
}

void CheckedCall::prepare(const ScriptedCall& scripted, CallKind part, int rank, int ranks, Element* window) {
  signature = {.count = scripted.count, .root_or_tag = scripted.root, .plan = scripted.plan, .kind = part};
  if (part != barrier) signature.type = DataType::uint32;
  count = scripted.count;
  if (part == gatherv || part == scatterv) return prepare_unequal_parts(scripted, rank, ranks, window);
  if (is_collective(part)) return prepare_collective(scripted, rank, ranks, window);

  const bool listens = is_passive(part);
  peer = (rank + (listens ? ranks - scripted.root : scripted.root)) % ranks;
  std::vector<Element> data;
  if (part == send || part == put) Series::of(scripted, rank).append_to(data, 0, count);
  if (listens || part == get) Series::of(scripted, peer).append_to(expected_, 0, count);
  if (part == recv) source_ = peer;
  // Use tags that no other call has, so that the receive and the send never match.
  if (scripted.kind == recv) signature.root_or_tag = part == recv ? ranks : ranks + 1;
  cancellable = part == send && scripted.kind == recv;
  synchronous = cancellable || (part == send && scripted.salt % 5 == 0);
  truncate = part == recv && scripted.salt % 7 == 0;
  if (truncate) expected_.resize(count = count * 2 / 3);
  if (is_one_sided(part)) signature = {.call = 1, .count = scripted.offset * sizeof(Element), .kind = part};
  if (scripted.is_overwritten) return prepare_overwritten(scripted, window);
  lay_out(data, scripted.in_window ? window + scripted.offset + count : nullptr, false);
  if (part == wait) out_ = {window + scripted.offset, count};
}

// The call that follows shares the destination, and checks it. So this one has no result of its own.
void CheckedCall::prepare_overwritten(const ScriptedCall& scripted, Element* window) {
  expected_.clear();
  const std::size_t own_buffer = scripted.offset + count;
  const std::size_t zeros = own_buffer + count;
  const std::size_t bytes = count * sizeof(Element);
  if (scripted.kind == put) {
    input = {reinterpret_cast<std::byte*>(window + zeros), bytes};
  } else {
    output = {reinterpret_cast<std::byte*>(window + own_buffer), bytes};
    signature.count = zeros * sizeof(Element);
  }
}

void CheckedCall::prepare_collective(const ScriptedCall& scripted, int rank, int ranks, Element* window) {
  const Pattern pattern = pattern_of(scripted.kind);
  const bool is_root = rank == scripted.root;
  const bool gathers = pattern == Pattern::all_gather || pattern == Pattern::gather;
  const bool scatters = pattern == Pattern::reduce_scatter || pattern == Pattern::scatter;
  const bool sends_parts = scatters || pattern == Pattern::all_to_all;
  std::vector<Element> data;
  if (is_root || pattern != Pattern::scatter)
    Series::of(scripted, rank).append_to(data, 0, sends_parts ? count * ranks : count);

  const std::size_t from = sends_parts ? count * rank : 0;
  if (is_scan(pattern)) {
    const int contributors = pattern == Pattern::scan ? rank + 1 : rank;
    if (contributors > 0) Series::sum(scripted, contributors).append_to(expected_, 0, count);
  } else if (is_root || (pattern != Pattern::reduce && pattern != Pattern::gather)) {
    if (gathers || pattern == Pattern::all_to_all) {
      for (int other = 0; other < ranks; ++other)
        Series::of(scripted, other).append_to(expected_, from, count);
    } else {
      (reduces(pattern) ? Series::sum(scripted, ranks) : Series::of(scripted, scripted.root))
          .append_to(expected_, from, count);
    }
  }
  lay_out(data, scripted.in_window ? window + scripted.offset : nullptr, scripted.in_place);
  input.single = gathers;
  output.single = scatters;
  if (scripted.is_tile) signature.tiling = Tiling::last_tile;
}

void CheckedCall::prepare_unequal_parts(const ScriptedCall& scripted, int rank, int ranks, Element* window) {
  const bool gathers = scripted.kind == gatherv;
  const bool is_root = rank == scripted.root;
  std::vector<Element> own;
  std::vector<Element> all;
  counts_.assign(ranks, 0);
  offsets_.assign(ranks, 0);
  // A rank that is told to pass a wrong count may still have parts of the right size, and so of the right
  // data.
  const auto append_part = [&](std::vector<Element>& data, int owner) {
    Series::of({.count = counts_[owner], .salt = scripted.salt}, owner).append_to(data, 0, counts_[owner]);
  };
  for (int each = 0; each < ranks; ++each) {
    if (!is_root && each != rank) continue;
    // A part is empty, full or in between, so the ranks take different numbers of turns.
    counts_[each] = scripted.count * (hash_combine(scripted.salt, each) % 4) / 3;
    offsets_[each] = all.size();
    if (is_root) append_part(all, each);
  }
  append_part(own, rank);
  expected_ = gathers ? all : own;
  lay_out(gathers ? own : all, scripted.in_window ? window + scripted.offset : nullptr, false);
  (gathers ? input : output).single = true;
  CallBuffer& divided = gathers == is_root ? output : input;
  divided.counts = counts_.data();
  divided.offsets = offsets_.data();
  count = std::ranges::max(counts_);
  signature.count = 0;
}

void CheckedCall::lay_out(const std::vector<Element>& data, Element* place, bool in_place) {
  if (place == nullptr) {
    memory_.resize(data.size() + expected_.size());
    place = memory_.data();
  }
  in_ = {place, data.size()};
  out_ = {in_place ? place : place + data.size(), expected_.size()};
  std::ranges::copy(data, place);
  input = {reinterpret_cast<std::byte*>(in_.data()), in_.size_bytes()};
  output = {reinterpret_cast<std::byte*>(out_.data()), out_.size_bytes()};
}

void CheckedCall::reuse_buffer_of(CheckedCall& earlier) {
  Rng& rng = process_.simulator.rng;
  const bool in_place = in_.data() == out_.data() && !in_.empty() && !out_.empty();
  const bool moves_input = in_place || rng.chance(0.5);
  const std::span<Element> place = !moves_input && rng.chance(0.5) ? earlier.in_ : earlier.out_;
  std::span<Element>& moved = moves_input ? in_ : out_;
  if (earlier.done_ || earlier.later_ != nullptr || memory_.empty() || earlier.memory_.empty() ||
      moved.empty() || moved.size() > place.size())
    return;
  earlier_ = &earlier;
  earlier.later_ = this;
  if (moves_input) delayed_input_.assign(in_.begin(), in_.end());
  moved = place.last(moved.size());
  if (in_place) out_ = in_;
  input.data = reinterpret_cast<std::byte*>(in_.data());
  output.data = reinterpret_cast<std::byte*>(out_.data());
}

std::string CheckedCall::title() const {
  return fmt::format("{} in process {}", describe(signature), process_.id);
}

void CheckedCall::finish() noexcept {
  Simulator& simulator = process_.simulator;
  if (std::exchange(done_, true)) simulator.fail("{} finished twice", title());
  if (process_.dead()) return;
  simulator.add_to_digest(error ? 1 + static_cast<int>(error->code()) : 0);
  if (simulator.logs())
    simulator.log("{} {}{}", title(), error ? "fails: " : "succeeds", error ? error->what() : "");
  if (!error && (!std::ranges::equal(out_, expected_) || (source_ >= 0 && peer != source_)))
    simulator.fail("{} succeeded with a wrong result", title());
  if (!error && cancellable) simulator.fail("{} succeeded, though no receive matches it", title());
  if (!error && earlier_ != nullptr && !earlier_->done_)
    simulator.fail("{} finished before {}, whose buffer it uses", title(), earlier_->title());
  // A refused call may share its memory with one that is still running.
  if (!error || earlier_ == nullptr) {
    std::ranges::fill(in_, poison);
    std::ranges::fill(out_, poison);
  }
  if (!error && later_ != nullptr) std::ranges::copy(later_->delayed_input_, later_->in_.begin());
  if (on_finish) on_finish(*this);
  if (waiter_) process_.after(simulator.wake_delay(), waiter_);
}

void CheckedCall::check_at_end() const {
  if (!done_) process_.simulator.fail("{} never finished", title());
  // A peer's put may still arrive after a wait has been cancelled.
  if (signature.kind == wait && error && !fatal) return;
  if (earlier_ != nullptr || later_ != nullptr) return;
  if (done_ && std::ranges::count(out_, poison) != std::ssize(out_))
    process_.simulator.fail("the output of {} was written after it had finished", title());
}

}  // namespace troupe::sim
