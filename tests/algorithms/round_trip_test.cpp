// What a measured round trip may change in a call's plan, and what it may not: the bits of the result.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <map>

#include "algorithms/analysis/verifier.hpp"
#include "algorithms/chooser.hpp"
#include "algorithms/planner/planner.hpp"
#include "algorithms/reduction_order.hpp"
#include "tests/algorithms/random_topology.hpp"

namespace troupe {
namespace {

using test::pick;

constexpr std::size_t one_kib = 1024;
constexpr std::size_t one_mib = one_kib * one_kib;
constexpr std::array reductions{Pattern::all_reduce, Pattern::reduce, Pattern::reduce_scatter};

CommunicatorInfo hosts_of(Topology topology, double round_trip, const std::string& figures = "") {
  return {
      .topology = std::move(topology),
      .platform = load_platform("host", "vector_bytes=32,l2_bytes=1M,network_bandwidth=10Gbit," + figures),
      .round_trip = round_trip};
}

CommunicatorInfo hosts_of(const char* shape, double round_trip, const std::string& figures = "") {
  return hosts_of(Topology::of_shape(shape), round_trip, figures);
}

PayloadSize payload_of(std::size_t count, DataType type, ReduceOp op) {
  return {count,
          size_of(type),
          kernels::find_reduction(type, op).accumulator_bytes,
          true,
          depends_on_order(type, op),
          commutativity_of(op)};
}

// A hash of how a value's contributions were bracketed. Swapping two operands does not change it.
using Brackets = std::uint64_t;

Brackets scrambled(Brackets value) {
  for (int round = 0; round < 3; ++round) value = (value ^ value >> 31) * 0xbf58476d1ce4e5b9 + 1;
  return value;
}

// For each rank, the first element of each run of its output that has the same brackets.
using Order = std::map<int, std::map<std::size_t, Brackets>>;

Order simulated_order(const CommunicatorInfo& group, const AlgorithmSpec& spec, Pattern pattern,
                      const PayloadSize& payload, int root, bool may_pipeline) {
  PlanParams params{pattern, 0, group.size(), root, group.max_in_flight()};
  const PlanLayout layout = make_plan(spec, group.topology, params).layout;
  PlannedCall call{pattern, root, make_chunking(layout, pattern, payload, group), {}};
  params.pipelined = may_pipeline && call.chunking.turns > 1;
  for (; params.rank < params.size; ++params.rank)
    call.plans.push_back(make_plan(spec, group.topology, params));

  Order outputs;
  std::map<int, std::map<std::size_t, Brackets>> cells;
  const auto act = [&](const StepContext& context, const std::vector<Brackets>& received,
                       std::vector<Brackets>& sent) {
    const auto local = [&](const Operand& operand) -> Brackets& {
      if (operand.place == Place::scratch) return cells[context.rank][operand.cell(context.slice.turn)];
      return outputs[context.rank][context.slice.block * call.chunking.block + context.slice.first];
    };
    std::optional<Brackets> total;
    auto frame = received.begin();
    for (const Operand& source : context.plan.sources(context.step)) {
      const Brackets value = source.place == Place::peer    ? *frame++
                             : source.place == Place::input ? scrambled(context.rank + 1)
                                                            : local(source);
      total = total ? scrambled(*total + value) : value;
    }
    for (const Operand& sink : context.plan.sinks(context.step))
      (sink.place == Place::peer ? sent.emplace_back() : local(sink)) = total.value();
  };
  EXPECT_TRUE(PlanSimulator<Brackets>({&call, 1}, group.max_in_flight()).run(act).empty());
  for (auto& [rank, runs] : outputs) {
    for (auto run = std::next(runs.begin()); run != runs.end();)
      run = run->second == std::prev(run)->second ? runs.erase(run) : std::next(run);
  }
  EXPECT_FALSE(outputs.empty());
  return outputs;
}

Topology some_hosts(std::mt19937& random) {
  if (random() % 2 == 0) {
    return Topology::of_shape(
        pick(random, std::array{"2x1", "3x1", "4x1", "7x1", "12x1", "2x2", "3x4", "6x2", "2x3x1", "2x2x2"}));
  }
  while (true) {
    Topology topology = test::random_topology(random, 2 + static_cast<int>(random() % 15), 7);
    if (topology.hosts() > 1) return topology;
  }
}

TEST(RoundTrips, NeverChangeTheOrderOfAFloatingPointReduction) {
  std::mt19937 random(1);
  int other_algorithms = 0;
  int other_chunks = 0;
  for (int sample = 0; sample < 300; ++sample) {
    const char* const figures =
        pick(random, std::array{"", "network_chunk_bytes=8K,max_network_chunk_bytes=64K",
                                "network_bandwidth=1Gbit", "network_bandwidth=100Gbit", "channel_depth=1"});
    CommunicatorInfo group = hosts_of(some_hosts(random), 0, figures);
    group.strict = random() % 8 == 0;
    const Pattern pattern = pick(random, reductions);
    const DataType type =
        pick(random, std::array{DataType::fp16, DataType::bf16, DataType::fp32, DataType::fp64});
    const ReduceOp op = pick(random, std::array{ReduceOp::sum, ReduceOp::prod, ReduceOp::avg});
    const std::size_t scale = std::size_t{16} << random() % 16;
    const std::size_t count = (scale + random() % scale) / (has_one_vector(pattern) ? 1 : group.size());
    const PayloadSize payload = payload_of(count, type, op);
    const int root = has_root(pattern) ? static_cast<int>(random() % group.size()) : 0;
    // A forced algorithm stays, but its chunks may still change.
    if (!group.strict && random() % 4 == 0) {
      const char* const name = pick(random, std::array{"double_ring", "parallel(mesh_one_shot,nhr)", "nb",
                                                       "sequence(mesh_one_shot,mesh_one_shot)"});
      group.preferences.force(pattern, name, false);
    }
    const bool may_pipeline = random() % 2 == 0;

    const AlgorithmSpec usual = AlgorithmChooser(group).choose(pattern, payload).spec;
    const PlanLayout layout = make_plan(usual, group.topology, {pattern, 0, group.size()}).layout;
    const std::size_t usual_chunk = make_chunking(layout, pattern, payload, group).chunk;
    const Order expected = simulated_order(group, usual, pattern, payload, root, may_pipeline);
    for (const double round_trip : {0.2e-3, 50e-3}) {
      group.round_trip = round_trip;
      const AlgorithmSpec spec = AlgorithmChooser(group).choose(pattern, payload).spec;
      ASSERT_TRUE(simulated_order(group, spec, pattern, payload, root, may_pipeline) == expected)
          << "sample " << sample << ": " << spec.name() << " in place of " << usual.name();
      other_algorithms += spec != usual ? 1 : 0;
      other_chunks += make_chunking(layout, pattern, payload, group).chunk != usual_chunk ? 1 : 0;
    }
  }
  EXPECT_GT(other_algorithms, 30);
  EXPECT_GT(other_chunks, 15);
}

// Such a call may move only between algorithms that the verifier accepts as a left fold in rank order.
TEST(RoundTrips, NeverSwapTheOperandsOfAUserDefinedOperatorOrRegroupAScan) {
  std::mt19937 random(4);
  int other_algorithms = 0;
  for (int sample = 0; sample < 300; ++sample) {
    CommunicatorInfo group = hosts_of(some_hosts(random), 0);
    const Pattern pattern =
        pick(random, std::array{Pattern::all_reduce, Pattern::reduce, Pattern::reduce_scatter, Pattern::scan,
                                Pattern::exclusive_scan});
    const ReduceOp op = pick(random, std::array{user_commutative_op, user_ordered_op});
    const PayloadSize payload{std::size_t{1} << random() % 20,
                              12,
                              12,
                              true,
                              depends_on_order(DataType::byte, op),
                              commutativity_of(op)};
    const AlgorithmSpec usual = AlgorithmChooser(group).choose(pattern, payload).spec;
    EXPECT_EQ(usual.unsupported_reason(pattern, false, payload.is_ordered()), "");
    group.round_trip = 50e-3;
    const AlgorithmSpec spec = AlgorithmChooser(group).choose(pattern, payload).spec;
    if (spec == usual) continue;
    ++other_algorithms;
    for (const AlgorithmSpec& each : {usual, spec}) {
      const PlannedCall call = make_planned_call(each, group.topology, {.pattern = pattern}, 5);
      EXPECT_EQ(find_flaw({&call, 1}, 1, true), "") << spec.name() << " in place of " << usual.name();
    }
  }
  EXPECT_GT(other_algorithms, 5);
}

// This covers the pairs that the cost model seldom chooses, on channels so short that steps are split.
TEST(ReductionOrder, IsTheSameWhereverThatIsClaimed) {
  std::mt19937 random(2);
  int equal_pairs = 0;
  for (int sample = 0; sample < 150; ++sample) {
    const char* const figures = pick(random, std::array{"channel_depth=1", "channel_depth=4", ""});
    CommunicatorInfo group = hosts_of(some_hosts(random), 50e-3, figures);
    group.topology =
        group.topology.wired({pick(random, std::array{Fabric::mesh, Fabric::mesh, Fabric::clos})});
    group.platform.network_chunk_bytes = group.platform.max_network_chunk_bytes = one_kib;
    const Pattern pattern = pick(random, reductions);
    const PayloadSize payload = payload_of(1 + random() % 5000, DataType::fp32, ReduceOp::sum);
    const int root = has_root(pattern) ? static_cast<int>(random() % group.size()) : 0;
    const std::vector<Candidate> candidates = AlgorithmChooser(group).candidates(pattern, payload);
    for (auto one = candidates.begin(); one != candidates.end(); ++one) {
      for (auto other = one; other != candidates.end(); ++other) {
        if (!have_same_order(one->spec, other->spec, pattern, group.topology)) continue;
        // The round trip can also decide whether a plan is pipelined, so that must not matter either.
        ASSERT_TRUE(simulated_order(group, one->spec, pattern, payload, root, false) ==
                    simulated_order(group, other->spec, pattern, payload, root, true))
            << "sample " << sample << ": " << one->spec.name() << " and " << other->spec.name();
        equal_pairs += one != other ? 1 : 0;
      }
    }
  }
  EXPECT_GT(equal_pairs, 300);
}

TEST(ReductionOrder, OfARingIsNotThatOfAPlainMesh) {
  const CommunicatorInfo group = hosts_of("3x1", 0);
  const PayloadSize payload = payload_of(1000, DataType::fp32, ReduceOp::sum);
  EXPECT_NE(simulated_order(group, family::ring, Pattern::all_reduce, payload, 0, false),
            simulated_order(group, family::mesh_two_shot, Pattern::all_reduce, payload, 0, false));
}

using Bytes = std::vector<std::byte>;

// Random bits, in which every other element keeps only its sign, or has its top bits set. That gives floats
// many zeros of both signs, infinities, and NaNs with different payloads.
Bytes awkward_values(std::mt19937& random, std::size_t count, std::size_t element_bytes) {
  Bytes bytes(count * element_bytes);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  for (std::size_t index = 0; index < count; index += 2) {
    const std::span element(&bytes[index * element_bytes], element_bytes);
    const std::byte sign = element.back() & std::byte{0x80};
    const auto kind = random() % 4;
    if (kind < 2) std::ranges::fill(element, std::byte{0});
    element.back() = kind == 0 ? sign : sign | std::byte{kind == 3 ? std::uint8_t{0x3f} : std::uint8_t{0x7f}};
    if (kind > 0 && element_bytes > 1) element[element_bytes - 2] |= std::byte{0xf0};
  }
  return bytes;
}

TEST(ReductionOrder, ShowsInTheKernelsOnlyWhereItIsSaidTo) {
  constexpr std::size_t count = 20'001;
  std::mt19937 random(3);
  int kernels_tested = 0;
  for (int number = 0; size_of(static_cast<DataType>(number)) > 0; ++number) {
    const auto type = static_cast<DataType>(number);
    const std::array values{awkward_values(random, count, size_of(type)),
                            awkward_values(random, count, size_of(type)),
                            awkward_values(random, count, size_of(type))};
    const kernels::Source a{values[0].data(), false};
    const kernels::Source b{values[1].data(), false};
    const kernels::Source c{values[2].data(), false};
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::prod, ReduceOp::min, ReduceOp::max, ReduceOp::avg,
                              ReduceOp::bit_and, ReduceOp::bit_or, ReduceOp::bit_xor, ReduceOp::logical_and,
                              ReduceOp::logical_or, ReduceOp::logical_xor}) {
      if (!kernels::applies(op, type)) continue;
      SCOPED_TRACE(testing::Message() << "type " << number << ", operator " << static_cast<int>(op));
      const kernels::Reduction kernel = kernels::find_reduction(type, op);
      const auto reduce = [&](const std::vector<kernels::Source>& sources, int ranks, bool partial = false) {
        Bytes result(count * (partial ? kernel.accumulator_bytes : size_of(type)));
        kernel.run(sources, std::array{kernels::Sink{result.data(), partial, false}}, count, ranks);
        return result;
      };
      EXPECT_TRUE(reduce({a, b}, 2) == reduce({b, a}, 2));
      // A ring passes an unfinished result on, which the next rank takes as its right operand.
      const Bytes passed_on = reduce({b, a}, 3, true);
      EXPECT_TRUE(reduce({a, b, c}, 3) == reduce({c, {passed_on.data(), true}}, 3));
      EXPECT_TRUE(depends_on_order(type, op) || reduce({a, b, c}, 3) == reduce({b, c, a}, 3));
      ++kernels_tested;
    }
  }
  EXPECT_EQ(kernels_tested, 8 * 11 + 4 * 5 + 6);
}

struct Planned {
  std::string algorithm;
  /// The number of hops that cross between hosts.
  std::ptrdiff_t hops;
  std::size_t chunk_bytes;
};

Planned planned(const CommunicatorInfo& group, Pattern pattern, std::size_t bytes,
                DataType type = DataType::fp32) {
  const PayloadSize payload = PayloadSize::of_bytes(pattern, bytes, type, group.size());
  const AlgorithmSpec spec = AlgorithmChooser(group).choose(pattern, payload).spec;
  const Plan plan = make_plan(spec, group.topology, {pattern, 0, group.size(), 0, group.max_in_flight()});
  const auto leaves_host = [&](int level) { return level > group.topology.host_level(); };
  return {spec.name(), std::ranges::count_if(plan.hop_levels, leaves_host),
          make_chunking(plan.layout, pattern, payload, group).chunk * payload.element_bytes};
}

TEST(RoundTrips, GiveSlowPathsFewHops) {
  using enum Pattern;
  struct Row {
    const char* shape;
    Pattern pattern;
    std::size_t bytes;
    DataType type;
    int slow_hops;
  };
  for (const auto& [shape, pattern, bytes, type, slow_hops] :
       {Row{"4x1", all_reduce, one_mib, DataType::fp32, 2},
        Row{"4x1", all_reduce, one_mib, DataType::int32, 1},
        Row{"8x1", all_reduce, 16 * one_mib, DataType::fp32, 2},
        Row{"4x8", all_reduce, one_mib, DataType::fp32, 2},
        Row{"3+2+1", all_reduce, one_mib, DataType::bf16, 2},
        Row{"8x1", all_reduce, 64 * one_kib, DataType::fp32, 1}, Row{"32x1", barrier, 0, DataType::byte, 1},
        Row{"8x1", broadcast, 256 * one_kib, DataType::fp32, 1},
        Row{"8x1", all_gather, 16 * one_mib, DataType::fp32, 1}}) {
    SCOPED_TRACE(testing::Message() << name_of(pattern) << " of " << bytes << " on " << shape);
    EXPECT_GT(planned(hosts_of(shape, 0.2e-3), pattern, bytes, type).hops, slow_hops);
    EXPECT_EQ(planned(hosts_of(shape, 50e-3), pattern, bytes, type).hops, slow_hops);
  }
}

TEST(RoundTrips, AreNotNeededForASmallCallOnAFewHostsToTakeOneHop) {
  for (const char* shape : {"2x1", "3x1", "4x1", "8x1", "2x8", "4x2"})
    EXPECT_EQ(planned(hosts_of(shape, 0), Pattern::all_reduce, 64).hops, 1) << shape;
}

TEST(RoundTrips, DoNotTradeHopsForBytesThatANarrowPathCouldNotCarry) {
  const CommunicatorInfo group = hosts_of("4x1", 10e-3);
  const PayloadSize payload = PayloadSize::of_bytes(Pattern::broadcast, 4 * one_mib, DataType::byte, 4);
  AlgorithmChooser chooser(group);
  const AlgorithmSpec chosen = chooser.choose(Pattern::broadcast, payload).spec;
  EXPECT_LT(chooser.predict(family::mesh_one_shot, Pattern::broadcast, payload),
            chooser.predict(chooser.usual(Pattern::broadcast, payload), Pattern::broadcast, payload));
  EXPECT_NE(chosen, family::mesh_one_shot);
  EXPECT_NE(chosen, family::mesh_two_shot);
}

TEST(RoundTrips, DoNotConnectAllRanksOfALargeJob) {
  EXPECT_EQ(planned(hosts_of("100x1", 50e-3), Pattern::barrier, 0).algorithm, "mesh_one_shot");
  EXPECT_GT(planned(hosts_of("300x1", 50e-3), Pattern::barrier, 0).hops, 2);
}

TEST(RoundTrips, YieldToWhatTheUserHasSet) {
  CommunicatorInfo group = hosts_of("4x1", 50e-3);
  group.preferences.tuned[Pattern::all_reduce].emplace(one_mib, family::ring);
  EXPECT_EQ(planned(group, Pattern::all_reduce, one_mib).algorithm, "ring");
  // A latency that is set is the same in every run, so it may change the order.
  EXPECT_EQ(planned(hosts_of("4x1", 0, "network_latency=25ms"), Pattern::all_reduce, one_mib).hops, 1);
}

TEST(RoundTrips, GrowChunksOnlyToFillThePath) {
  const auto chunk_kib = [](double round_trip, const char* figures) {
    CommunicatorInfo group = hosts_of("2x1", round_trip, figures);
    group.preferences.force(Pattern::broadcast, "mesh_one_shot", false);
    return planned(group, Pattern::broadcast, 336 * one_mib).chunk_bytes / one_kib;
  };
  EXPECT_EQ(chunk_kib(10e-3, ""), 56U);
  EXPECT_EQ(chunk_kib(20e-3, ""), 112U);
  EXPECT_EQ(chunk_kib(1, ""), 168U);
  EXPECT_EQ(chunk_kib(1, "max_network_chunk_bytes=112K"), 112U);
  EXPECT_EQ(chunk_kib(50e-3, "network_bandwidth=1Gbit"), 56U);
  EXPECT_EQ(chunk_kib(1, "network_chunk_bytes=56K"), 56U);
  EXPECT_EQ(chunk_kib(1, "max_network_chunk_bytes=16K"), 16U);
  // Each turn of this call moves a chunk of eight blocks, so the limit on bytes in flight comes first.
  EXPECT_EQ(planned(hosts_of("8x1", 50e-3), Pattern::all_reduce, 336 * one_mib).chunk_bytes, 56 * one_kib);
}

TEST(RoundTrips, AreRoundedToAFewSteps) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (const auto& [measured, rounded] : {std::pair{0.0, 0.0},
                                          {0.3e-3, 0.0},
                                          {0.4e-3, 0.5e-3},
                                          {7.5e-3, 10e-3},
                                          {14e-3, 10e-3},
                                          {15e-3, 20e-3},
                                          {-1.0, 0.0},
                                          {std::nan(""), 0.0},
                                          {infinity, 1.0}}) {
    EXPECT_EQ(hosts_of("2x1", measured).planned_round_trip(), rounded) << measured;
  }
  EXPECT_EQ(hosts_of("4", 50e-3).planned_round_trip(), 0);
}

}  // namespace
}  // namespace troupe
