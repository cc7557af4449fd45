#include "tests/support/cases.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <sstream>

#include "messages/hash.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/reference.hpp"

namespace troupe::test {
namespace {

using enum Kind;
using reference::Bytes;

// SplitMix64, whose numbers are the same with every standard library.
class Random {
 public:
  Random(std::initializer_list<std::uint64_t> seeds) {
    for (const std::uint64_t seed : seeds) state_ = next() ^ seed;
  }

  std::uint64_t next() { return mix64(state_ += golden_gamma); }

  std::size_t below(std::size_t bound) { return next() % bound; }

  Bytes bytes(std::size_t count) {
    Bytes made(count + sizeof state_);
    for (std::size_t at = 0; at < count; at += sizeof state_) {
      const std::uint64_t word = next();
      std::memcpy(&made[at], &word, sizeof word);
    }
    made.resize(count);
    return made;
  }

 private:
  std::uint64_t state_ = 0;
};

struct Shape {
  const char* name;
  bool parts_in = false;
  bool parts_out = false;
  bool reduces = false;
  bool unequal = false;
};

constexpr std::array<Shape, kind_count> shapes{{
    {.name = "barrier"},
    {.name = "broadcast"},
    {.name = "all_reduce", .reduces = true},
    {.name = "reduce", .reduces = true},
    {.name = "all_gather", .parts_out = true},
    {.name = "all_gatherv", .parts_out = true, .unequal = true},
    {.name = "gather", .parts_out = true},
    {.name = "reduce_scatter", .parts_in = true, .reduces = true},
    {.name = "reduce_scatterv", .parts_in = true, .reduces = true, .unequal = true},
    {.name = "scatter", .parts_in = true},
    {.name = "all_to_all", .parts_in = true, .parts_out = true},
    {.name = "all_to_allv", .parts_in = true, .parts_out = true, .unequal = true},
}};

const Shape& shape_of(const Case& call) { return shapes.at(static_cast<std::size_t>(call.kind)); }

// The number of elements that rank `from` contributes to rank `to`.
std::size_t count_between(const Case& call, std::uint64_t from, std::uint64_t to) {
  const Shape& shape = shape_of(call);
  if (!shape.unequal) return call.count;
  if (!shape.parts_in) to = from;
  if (!shape.parts_out) from = to;
  if (call.in_place && from > to) std::swap(from, to);
  Random random{call.seed, 1, from, to};
  const std::array<std::size_t, 4> choices{0, call.count, random.below(call.count + 1),
                                           random.below(std::min<std::size_t>(call.count, 9) + 1)};
  return choices.at(random.below(choices.size()));
}

// Outside strict mode, use values whose partial results are all exact in fp32. Any order of reduction then
// gives the same bits as the reference.
double random_float(const Case& call, std::uint64_t from, Random& random) {
  const double sign = random.below(2) == 0 ? 1 : -1;
  if (call.strict) return sign * (0.25 + static_cast<double>(random.below(1U << 30)) / 3e8);
  if (call.op != ReduceOp::prod) return sign * static_cast<double>(1 + random.below(255));
  constexpr std::array factors{0.5, 1.0, 2.0, 3.0, 5.0};
  return sign * factors.at(random.below(from < 8 ? factors.size() : 3));
}

Bytes contribution(const Case& call, std::uint64_t from, std::uint64_t to) {
  Random random{call.seed, 2, from, shape_of(call).parts_in ? to : 0};
  Bytes bytes = random.bytes(count_between(call, from, to) * size_of(call.type));
  if (!shape_of(call).reduces) return bytes;
  reference::with_type(call.type, [&]<class T>(T) {
    std::array<T, 256> pool{};
    if constexpr (!std::is_integral_v<T>) {
      for (T& value : pool) value = static_cast<T>(random_float(call, from, random));
    }
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(T)) {
      T value = pool[std::to_integer<std::size_t>(bytes[at])];
      if constexpr (std::is_integral_v<T>) {
        // Bias the bits for the operators that would reduce many uniform values to a constant.
        std::uint64_t bits = random.next();
        if (call.op == ReduceOp::prod) bits |= 1;
        for (int round = 0; round < 2 && call.op == ReduceOp::bit_and; ++round) bits |= random.next();
        for (int round = 0; round < 2 && call.op == ReduceOp::bit_or; ++round) bits &= random.next();
        value = static_cast<T>(bits);
      }
      std::memcpy(&bytes[at], &value, sizeof value);
    }
  });
  return bytes;
}

Bytes single_result(const Case& call, int rank) {
  if (!shape_of(call).reduces) return contribution(call, call.root, rank);
  std::vector<Bytes> inputs;
  inputs.reserve(call.ranks);
  for (int from = 0; from < call.ranks; ++from) inputs.push_back(contribution(call, from, rank));
  return reference::fold(call.type, call.op, inputs);
}

std::size_t random_count(Random& random, std::size_t element_bytes, int ranks, std::size_t max_count) {
  const std::size_t pick = random.below(40);
  if (pick < 6) return pick / 3;
  if (pick < 20) return random.below(300) | 1;
  if (pick < 28) return random.below(std::min<std::size_t>(max_count, 20'000) + 1);
  if (pick == 39) return max_count - random.below(max_count / 4 + 1);
  // Pick a size next to a power of two, for the whole vector or for each rank's share, because chunk sizes,
  // slot sizes and algorithm thresholds are powers of two.
  const std::size_t edge = (std::size_t{4096} << random.below(7)) / element_bytes;
  return std::min(max_count, edge * (random.below(4) == 0 ? ranks : 1) + random.below(3) - 1);
}

}  // namespace

std::string describe(const Case& call) {
  std::ostringstream text;
  text << "seed " << call.seed << ": " << shape_of(call).name << " of " << call.count << ' '
       << name_of(call.type) << " on " << call.ranks << " ranks, op " << name_of(call.op) << ", root "
       << call.root << (call.in_place ? ", in place" : "") << (call.strict ? ", strict" : "")
       << ", algorithm \"" << call.algorithm << '"';
  return text.str();
}

// The public API has no list of algorithms, so parse the one at the end of the error for an unknown name.
std::vector<std::string> algorithms_for(Communicator& group, Kind kind) {
  CaseBuffers case_buffers({.ranks = group.size(), .kind = kind, .in_place = true, .algorithm = "?"},
                           group.rank());
  const std::string text = error_of([&] { case_buffers.start(group).get(); }).value().what();
  const std::string lead = " are ";
  std::istringstream list(text.substr(text.rfind(lead)).substr(lead.size()));
  std::vector<std::string> names;
  for (std::string name; std::getline(list >> std::ws, name, ',');) names.push_back(name);
  return names;
}

Case random_case(std::uint64_t seed, Communicator& group, bool strict, std::size_t max_bytes) {
  Random random{seed};
  Case call{.seed = seed, .ranks = group.size(), .strict = strict};
  call.kind = static_cast<Kind>(random.below(kind_count));
  const Shape& shape = shape_of(call);
  do {
    call.type = static_cast<DataType>(random.below(static_cast<std::size_t>(DataType::fp64) + 1));
    call.op = static_cast<ReduceOp>(random.below(static_cast<std::size_t>(ReduceOp::bit_xor) + 1));
  } while (!reference::applies(call.type, call.op));
  // Shrink the count of a reduction too, because each rank builds every rank's input to compute the
  // reference.
  const std::size_t shares = shape.parts_in || shape.parts_out || shape.reduces ? call.ranks : 1;
  call.count = random_count(random, size_of(call.type), call.ranks, max_bytes / shares / size_of(call.type));
  call.root = static_cast<int>(random.below(call.ranks));
  call.in_place = random.below(2) == 0;
  std::vector<std::string> algorithms = algorithms_for(group, call.kind);
  algorithms.emplace_back();
  call.algorithm = algorithms[random.below(algorithms.size())];
  return call;
}

CaseBuffers::CaseBuffers(Case call, int rank) : call_(std::move(call)), rank_(rank) {
  call_.in_place = call_.in_place || call_.kind == broadcast;
  const Shape& shape = shape_of(call_);
  Random random{call_.seed, 3, static_cast<std::uint64_t>(rank)};
  const std::size_t guard = 64 + random.below(16);
  in_ = lay_out(false);
  out_ = lay_out(true);
  in_.start = guard;
  out_.start = call_.in_place ? guard : 2 * guard + in_.count;
  if (call_.in_place && shape.parts_out && !shape.parts_in) in_.start += out_.parts.offsets[rank];
  if (call_.in_place && shape.parts_in && !shape.parts_out) out_.start += in_.parts.offsets[rank];

  const std::size_t element = size_of(call_.type);
  memory_ = random.bytes((std::max(in_.start + in_.count, out_.start + out_.count) + guard) * element);
  const auto write = [element](Bytes& memory, const Region& region, std::size_t part, const Bytes& bytes) {
    std::ranges::copy(bytes, memory.data() + (region.start + region.parts.offsets[part]) * element);
  };
  for (std::size_t part = 0; part < in_.parts.counts.size(); ++part) {
    write(memory_, in_, part, contribution(call_, rank, shape.parts_in ? part : rank));
  }
  expected_ = memory_;
  if (call_.kind == barrier || ((call_.kind == reduce || call_.kind == gather) && rank != call_.root)) return;
  for (std::size_t part = 0; part < out_.parts.counts.size(); ++part) {
    write(expected_, out_, part,
          shape.parts_out ? contribution(call_, part, rank) : single_result(call_, rank));
  }
}

CaseBuffers::Region CaseBuffers::lay_out(bool output) const {
  const Shape& shape = shape_of(call_);
  if (!(output ? shape.parts_out : shape.parts_in)) {
    const std::size_t count = count_between(call_, rank_, rank_);
    return {.count = count, .parts = Partition({count}, {0})};
  }
  Random random{call_.seed, 4, static_cast<std::uint64_t>(rank_), output && !call_.in_place};
  Region region{
      .parts = Partition(std::vector<std::size_t>(call_.ranks), std::vector<std::size_t>(call_.ranks)),
      .packed = !shape.unequal || random.below(3) == 0};
  std::vector<int> order(call_.ranks);
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t i = 1; i < order.size() && !region.packed; ++i)
    std::swap(order[i], order[random.below(i + 1)]);
  for (const int peer : order) {
    const std::size_t count = output ? count_between(call_, peer, rank_) : count_between(call_, rank_, peer);
    region.parts.counts[peer] = count;
    region.parts.offsets[peer] = region.count + (region.packed ? 0 : random.below(20));
    region.count = region.parts.offsets[peer] + count;
  }
  return region;
}

void CaseBuffers::place_in(std::span<std::byte> arena, bool input, bool output) {
  if (arena.size() < memory_.size()) throw std::length_error("the arena is too small for " + describe(call_));
  if (call_.in_place) input = output = input || output;
  std::ranges::copy(memory_, arena.begin());
  if (input) in_.arena = arena.data();
  if (output) out_.arena = arena.data();
  if (input != output) initial_ = memory_;
}

View CaseBuffers::view(const Region& region) {
  return {(region.arena != nullptr ? region.arena : memory_.data()) + region.start * size_of(call_.type),
          region.count, call_.type};
}

Future<void> CaseBuffers::start(Communicator& group) {
  const View in = view(in_);
  const View out = view(out_);
  const auto parts = [](const Region& region) {
    return region.packed ? Partition(region.parts.counts) : region.parts;
  };
  const CallOptions options{.algorithm = call_.algorithm};
  switch (call_.kind) {
    case barrier: return group.barrier(options);
    case broadcast: return group.broadcast(out, call_.root, options);
    case all_reduce: return group.all_reduce(in, out, call_.op, options);
    case reduce: return group.reduce(in, out, call_.op, call_.root, options);
    case all_gather: return group.all_gather(in, out, options);
    case all_gatherv: return group.all_gatherv(in, out, parts(out_), options);
    case gather: return group.gather(in, out, call_.root, options);
    case reduce_scatter: return group.reduce_scatter(in, out, call_.op, options);
    case reduce_scatterv: return group.reduce_scatterv(in, parts(in_), out, call_.op, options);
    case scatter: return group.scatter(in, out, call_.root, options);
    case all_to_all: return group.all_to_all(in, out, options);
    case all_to_allv: return group.all_to_allv(in, parts(in_), out, parts(out_), options);
  }
  throw std::invalid_argument("no such collective");
}

testing::AssertionResult CaseBuffers::check_result() const {
  const auto memory_of = [&](const Region& region) {
    return std::span(region.arena != nullptr ? region.arena : memory_.data(), memory_.size());
  };
  if (!initial_.empty() && !std::ranges::equal(memory_of(in_), initial_))
    return testing::AssertionFailure()
           << describe(call_) << ": on rank " << rank_ << ", the input has changed";
  const auto wrong = std::ranges::mismatch(memory_of(out_), expected_).in2;
  if (wrong == expected_.end()) return testing::AssertionSuccess();
  const auto element =
      static_cast<std::ptrdiff_t>((wrong - expected_.begin()) / size_of(call_.type) - out_.start);
  return testing::AssertionFailure() << describe(call_) << ": on rank " << rank_ << ", element " << element
                                     << " is wrong, counted from the start of an output of " << out_.count;
}

testing::AssertionResult run_case(const Case& call, Communicator& group) {
  CaseBuffers case_buffers(call, group.rank());
  if (const auto error = error_of([&] { case_buffers.start(group).get(); })) {
    return testing::AssertionFailure() << describe(call) << ": " << error->what();
  }
  return case_buffers.check_result();
}

}  // namespace troupe::test
