#include "tests/support/cases.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <sstream>

#include "messages/hash.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/reference.hpp"
#include "tests/support/user_operators.hpp"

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
    {.name = "scan", .reduces = true},
    {.name = "exclusive_scan", .reduces = true},
    {.name = "gatherv", .parts_out = true, .unequal = true},
    {.name = "scatterv", .parts_in = true, .unequal = true},
}};

const Shape& shape_of(const Case& call) { return shapes.at(static_cast<std::size_t>(call.kind)); }

bool is_scan(const Case& call) { return call.kind == scan || call.kind == exclusive_scan; }
// Guards and gaps have fewer of these, to bound the memory.
bool has_large_items(const Case& call) { return call.item_type().bytes() > 16; }

bool has_result(const Case& call, int rank) {
  if (call.kind == reduce || call.kind == gather || call.kind == gatherv) return rank == call.root;
  return call.kind != barrier && (call.kind != exclusive_scan || rank > 0);
}

UserOperator user_operator(const Case& call) {
  return (call.user_op == UserOp::ordered ? affine_composition : wide_addition)(call.item_type().bytes());
}

// The number of items that rank `from` contributes to rank `to`.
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

// Few different values and indexes make many ties. The padding keeps its random bytes.
void fill_located(Bytes& bytes, DataType type, Random& random) {
  reference::with_type(type, [&]<class T>(T) {
    constexpr std::array floats{0.0, -0.0, 1.5, -2.0, -2.0, 1.5, -0.0, 0.0, HUGE_VAL, -HUGE_VAL, double{NAN}};
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(Located<double>)) {
      T value{};
      if constexpr (std::is_integral_v<T>) {
        value = static_cast<T>(random.below(4) - 2);
      } else {
        value = static_cast<T>(floats.at(random.below(floats.size())));
      }
      const auto index = static_cast<std::int64_t>(random.below(7) - 3) * (std::int64_t{1} << 40);
      std::memcpy(&bytes[at], &value, sizeof value);
      std::memcpy(&bytes[at + offsetof(Located<double>, index)], &index, sizeof index);
    }
  });
}

// No product of these factors has a part that is zero, whose sign would depend on the order, or one that
// rounds.
template <class T>
void fill_complex_factors(Bytes& bytes, std::uint64_t from, Random& random) {
  constexpr std::array<std::complex<T>, 5> factors{{{2, 1}, {-1, 2}, {3, 2}, {-3, -2}, {2, -3}}};
  for (std::size_t at = 0; at < bytes.size(); at += sizeof factors[0]) {
    const std::complex<T> value =
        from < 10 ? factors.at(random.below(factors.size())) : std::complex<T>(0, 1);
    std::memcpy(&bytes[at], &value, sizeof value);
  }
}

bool multiplies_complex(const Case& call) {
  return call.item_kind == ItemType::Kind::complex && call.op == ReduceOp::prod;
}

Bytes contribution(const Case& call, std::uint64_t fill, std::uint64_t from, std::uint64_t to) {
  Random random{call.seed, 2, fill, from, shape_of(call).parts_in ? to : 0};
  Bytes bytes = random.bytes(count_between(call, from, to) * call.item_type().bytes());
  if (!shape_of(call).reduces || call.user_op != UserOp::none) return bytes;
  if (call.item_kind == ItemType::Kind::located) {
    fill_located(bytes, call.type, random);
    return bytes;
  }
  if (multiplies_complex(call)) {
    (call.type == DataType::fp32 ? fill_complex_factors<float> : fill_complex_factors<double>)(bytes, from,
                                                                                               random);
    return bytes;
  }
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
        if (reference::is_logical(call.op) && (random.below(4) == 0) == (call.op != ReduceOp::logical_or))
          bits = 0;
        value = static_cast<T>(call.item_kind == ItemType::Kind::boolean ? bits & 1 : bits);
      }
      std::memcpy(&bytes[at], &value, sizeof value);
    }
  });
  return bytes;
}

Bytes single_result(const Case& call, std::uint64_t fill, int rank) {
  if (!shape_of(call).reduces) return contribution(call, fill, call.root, rank);
  const int end = call.kind == scan ? rank + 1 : call.kind == exclusive_scan ? rank : call.ranks;
  std::vector<Bytes> inputs;
  inputs.reserve(end);
  for (int from = 0; from < end; ++from) inputs.push_back(contribution(call, fill, from, rank));
  if (call.user_op != UserOp::none) return fold_with(user_operator(call), inputs);
  if (call.item_kind == ItemType::Kind::located) return reference::fold_located(call.type, call.op, inputs);
  if (multiplies_complex(call)) {
    return call.type == DataType::fp32 ? reference::multiply_complex<float>(inputs)
                                       : reference::multiply_complex<double>(inputs);
  }
  return reference::fold(call.type, call.op, inputs);
}

// Returns up to `max_axes` axes that reach `count` different items. Their order in memory is random, as are
// their directions and the gaps between their slices.
std::vector<Axis> random_axes(Random& random, std::size_t count, std::size_t max_axes) {
  std::vector<Axis> axes;
  for (std::size_t divisor = 2; divisor < 20 && axes.size() + 1 < max_axes; ++divisor) {
    if (count % divisor != 0 || random.below(4) == 0) continue;
    axes.push_back({divisor});
    count /= divisor;
  }
  axes.push_back({count});
  const auto shuffle = [&] {
    for (std::size_t i = 1; i < axes.size(); ++i) std::swap(axes[i], axes[random.below(i + 1)]);
  };
  shuffle();
  std::size_t stride = 1 + random.below(2);
  for (Axis& axis : axes) {
    axis.stride = static_cast<std::ptrdiff_t>(stride) * (random.below(3) == 0 ? -1 : 1);
    stride = stride * axis.count + random.below(2);
  }
  shuffle();
  return axes;
}

// Most cases keep the plain elements and the operator that they have.
void choose_items(Case& call, Random& random) {
  using enum ReduceOp;
  const auto pick = [&]<class T>(std::initializer_list<T> choices) {
    return choices.begin()[random.below(choices.size())];
  };
  const auto set = [&](ItemType::Kind kind, DataType type, std::size_t width, ReduceOp op) {
    call.item_kind = kind;
    call.type = type;
    call.width = static_cast<std::uint32_t>(width);
    call.op = op;
  };
  const DataType number = call.type == DataType::byte ? DataType::fp64 : call.type;
  const int record_bytes = pick({1, 3, 8, 12, 24, 65, 1000, 4095, 4096});
  switch (random.below(14)) {
    case 0: call.width = 3; break;
    case 1:
      return set(ItemType::Kind::boolean, DataType::byte, 1, pick({logical_and, logical_or, logical_xor}));
    case 2:
      return set(ItemType::Kind::complex, pick({DataType::fp32, DataType::fp64}), 2, pick({sum, prod, prod}));
    case 3:
      return set(ItemType::Kind::located, number, sizeof(Located<double>) / size_of(number),
                 pick({min_loc, max_loc}));
    case 4: return set(ItemType::Kind::record, DataType::byte, record_bytes, bit_xor);
    case 5:
    case 6: set(ItemType::Kind::record, DataType::byte, record_bytes, bit_xor); [[fallthrough]];
    case 7: call.user_op = pick({UserOp::commutative, UserOp::ordered}); break;
    default: break;
  }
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
  text << "seed " << call.seed << ": " << shape_of(call).name << " of " << call.count << ' ' << "items of "
       << call.width << ' ' << name_of(call.type) << " on " << call.ranks << " ranks, op "
       << (call.user_op == UserOp::none      ? name_of(call.op)
           : call.user_op == UserOp::ordered ? "ordered"
                                             : "commutative")
       << ", root " << call.root << (call.strided ? ", strided" : "") << (call.prepared ? ", prepared" : "")
       << (call.in_place ? ", in place" : "") << (call.strict ? ", strict" : "") << ", algorithm \""
       << call.algorithm << '"';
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
    call.op = static_cast<ReduceOp>(random.below(static_cast<std::size_t>(ReduceOp::logical_xor) + 1));
  } while (!reference::applies(call.type, call.op));
  choose_items(call, random);
  call.strided = random.below(4) == 0;
  call.prepared = random.below(5) == 0;
  // Shrink the count of a reduction too, because each rank builds every rank's input to compute the
  // reference.
  const std::size_t shares = shape.parts_in || shape.parts_out || shape.reduces ? call.ranks : 1;
  const std::size_t item = call.item_type().bytes();
  const std::size_t max_count = max_bytes / shares / item / (call.strided ? 4 : 1);
  call.count = std::min(random_count(random, item, call.ranks, max_count), std::max(max_count, 4096 / item));
  call.root = static_cast<int>(random.below(call.ranks));
  call.in_place = random.below(2) == 0;
  std::vector<std::string> algorithms = algorithms_for(group, call.kind);
  if (call.user_op == UserOp::ordered && shape.reduces && !is_scan(call))
    std::erase_if(algorithms, [&](const std::string& name) { return !name.ends_with("_shot"); });
  algorithms.emplace_back();
  call.algorithm = algorithms[random.below(algorithms.size())];
  return call;
}

CaseBuffers::CaseBuffers(Case call, int rank) : call_(std::move(call)), rank_(rank) {
  call_.in_place = call_.in_place || call_.kind == broadcast;
  if (is_scan(call_) && call_.op == ReduceOp::avg) call_.op = ReduceOp::sum;
  in_ = lay_out(false);
  out_ = lay_out(true);
  memory_.resize(arrange() * call_.item_type().bytes());
  refill();
}

std::size_t CaseBuffers::Region::position(std::size_t index) const {
  if (axes.empty()) return start + index;
  std::size_t position = start;
  for (std::size_t axis = axes.size(); axis-- > 1; index /= axes[axis].count)
    position += index % axes[axis].count * axes[axis].stride;
  return position + index * axes[0].stride;
}

std::size_t CaseBuffers::arrange() {
  const Shape& shape = shape_of(call_);
  Random random{call_.seed, 3, static_cast<std::uint64_t>(rank_)};
  const std::size_t guard = has_large_items(call_) ? 2 + random.below(3) : 64 + random.below(16);
  std::size_t end = guard;
  const auto append = [&](Region& region, std::size_t max_axes) {
    if (call_.strided && region.count > 0 && random.below(4) != 0)
      region.axes = random_axes(random, region.count, max_axes);
    region.start = end;
    std::size_t extent = region.axes.empty() ? region.count : 1;
    for (const auto& [count, stride] : region.axes) {
      extent += (count - 1) * std::abs(stride);
      if (stride < 0) region.start += (count - 1) * -stride;
    }
    end += extent + guard;
  };

  if (!call_.in_place) {
    append(in_, 3);
    append(out_, 3);
  } else if (shape.parts_in == shape.parts_out) {
    append(in_, 3);
    out_.start = in_.start;
    out_.axes = in_.axes;
  } else {
    // With one axis, any run of the whole buffer's items is itself a strided buffer.
    Region& whole = shape.parts_in ? in_ : out_;
    Region& part = shape.parts_in ? out_ : in_;
    append(whole, 1);
    part.start = whole.position(whole.parts.offsets[rank_]);
    if (!whole.axes.empty()) part.axes = {{part.count, whole.axes[0].stride}};
  }
  return end;
}

void CaseBuffers::refill() {
  const Shape& shape = shape_of(call_);
  const std::uint64_t fill = fills_++;
  const std::size_t item = call_.item_type().bytes();
  const auto write = [item](Bytes& memory, const Region& region, std::size_t part, const Bytes& bytes) {
    const std::size_t run = region.axes.empty() ? bytes.size() : item;
    for (std::size_t at = 0; at < bytes.size(); at += run)
      std::memcpy(&memory.at(region.position(region.parts.offsets[part] + at / item) * item), &bytes[at],
                  run);
  };
  std::ranges::copy(Random{call_.seed, 5, fill, static_cast<std::uint64_t>(rank_)}.bytes(memory_.size()),
                    memory_.begin());
  for (std::size_t part = 0; part < in_.parts.counts.size(); ++part)
    write(memory_, in_, part, contribution(call_, fill, rank_, shape.parts_in ? part : rank_));
  copy_to_arena();
  expected_ = memory_;
  if (!has_result(call_, rank_)) return;
  for (std::size_t part = 0; part < out_.parts.counts.size(); ++part) {
    write(expected_, out_, part,
          shape.parts_out ? contribution(call_, fill, part, rank_) : single_result(call_, fill, rank_));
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
    region.parts.offsets[peer] =
        region.count + (region.packed ? 0 : random.below(has_large_items(call_) ? 2 : 20));
    region.count = region.parts.offsets[peer] + count;
  }
  return region;
}

void CaseBuffers::place_in(std::span<std::byte> arena, bool input, bool output) {
  if (arena.size() < memory_.size()) throw std::length_error("the arena is too small for " + describe(call_));
  if (call_.in_place) input = output = input || output;
  if (input) in_.arena = arena.data();
  if (output) out_.arena = arena.data();
  copy_to_arena();
}

void CaseBuffers::copy_to_arena() {
  if (std::byte* const arena = in_.arena != nullptr ? in_.arena : out_.arena)
    std::ranges::copy(memory_, arena);
  if (in_.arena != out_.arena) initial_ = memory_;
}

Buffer CaseBuffers::buffer(const Region& region) {
  const ItemType item = call_.item_type();
  std::byte* const memory = gpu_ ? gpu_->first : region.arena != nullptr ? region.arena : memory_.data();
  std::byte* const first = memory + region.start * item.bytes();
  if (region.axes.empty()) return {first, region.count, item};
  std::vector<Axis> in_bytes = region.axes;
  for (Axis& axis : in_bytes) axis.stride *= static_cast<std::ptrdiff_t>(item.bytes());
  return {first, item, in_bytes};
}

template <class Target>
auto CaseBuffers::call_on(Target& group) {
  const Buffer in = gpu_ ? on_gpu(buffer(in_)) : buffer(in_);
  const Buffer out = gpu_ ? on_gpu(buffer(out_)) : buffer(out_);
  const Operator op = call_.user_op == UserOp::none ? Operator(call_.op) : Operator(user_operator(call_));
  const auto parts = [](const Region& region) {
    return region.packed ? Partition(region.parts.counts) : region.parts;
  };
  CallOptions options{.algorithm = call_.algorithm};
  if (gpu_) options.stream = gpu_->second;
  switch (call_.kind) {
    case barrier: return group.barrier(options);
    case broadcast: return group.broadcast(out, call_.root, options);
    case all_reduce: return group.all_reduce(in, out, op, options);
    case reduce: return group.reduce(in, out, op, call_.root, options);
    case all_gather: return group.all_gather(in, out, options);
    case all_gatherv: return group.all_gatherv(in, out, parts(out_), options);
    case gather: return group.gather(in, out, call_.root, options);
    case reduce_scatter: return group.reduce_scatter(in, out, op, options);
    case reduce_scatterv: return group.reduce_scatterv(in, parts(in_), out, op, options);
    case scatter: return group.scatter(in, out, call_.root, options);
    case all_to_all: return group.all_to_all(in, out, options);
    case all_to_allv: return group.all_to_allv(in, parts(in_), out, parts(out_), options);
    case scan: return group.scan(in, out, op, options);
    case exclusive_scan: return group.exclusive_scan(in, out, op, options);
    case gatherv: return group.gatherv(in, out, parts(out_), call_.root, options);
    case scatterv: return group.scatterv(in, parts(in_), out, call_.root, options);
  }
  throw std::invalid_argument("no such collective");
}

Future<void> CaseBuffers::start(Communicator& group) {
  if (!call_.prepared) return call_on(group);
  if (!prepared_.valid()) {
    Preparer preparer = group.prepare();
    prepared_ = call_on(preparer);
  }
  return prepared_.start();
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
  const auto item =
      static_cast<std::ptrdiff_t>((wrong - expected_.begin()) / call_.item_type().bytes() - out_.start);
  return testing::AssertionFailure() << describe(call_) << ": on rank " << rank_ << ", item " << item
                                     << " is wrong, counted from the start of an output of " << out_.count;
}

testing::AssertionResult run_case(const Case& call, Communicator& group) {
  CaseBuffers case_buffers(call, group.rank());
  testing::AssertionResult result = testing::AssertionSuccess();
  // A rank that has a wrong result still makes every start, so that its peers do not wait for it.
  for (int start = 0; start < (call.prepared ? 3 : 1); ++start) {
    if (start > 0) case_buffers.refill();
    if (const auto error = error_of([&] { case_buffers.start(group).get(); }))
      return testing::AssertionFailure() << describe(call) << ": " << error->what();
    if (result) result = case_buffers.check_result();
  }
  return result;
}

}  // namespace troupe::test
