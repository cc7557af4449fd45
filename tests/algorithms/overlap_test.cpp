// Plans stay sound when the turns of several calls overlap, and give the same bits as when they run alone.
#include <gtest/gtest.h>

#include <random>

#include "algorithms/analysis/verifier.hpp"
#include "algorithms/planner/planner.hpp"

namespace troupe {
namespace {

struct RandomCall {
  RandomCall(std::mt19937& random, const Topology& topology, int max_in_flight) {
    const auto some = [&] { return algorithms()[random() % algorithms().size()]; };
    do {
      const Combinator how = random() % 2 == 0 ? Combinator::sequence : Combinator::parallel;
      spec = random() % 3 > 0 ? AlgorithmSpec(*some()) : AlgorithmSpec(how, {some(), some()});
      params.pattern = all_patterns[random() % all_patterns.size()];
    } while (!spec.unsupported_reason(params.pattern, false).empty());
    params.size = topology.ranks();
    params.root = static_cast<int>(random() % params.size);
    params.max_in_flight = max_in_flight;
    const PlanLayout layout = make_plan(spec, topology, params).layout;
    const std::size_t per_turn = layout.parts * (has_one_vector(params.pattern) ? layout.blocks : 1);
    chunks = 1 + random() % (4 * per_turn);
  }

  AlgorithmSpec spec{*algorithms()[0]};
  PlanParams params;
  std::size_t chunks = 0;
};

Topology random_shape(std::mt19937& random) {
  constexpr std::array shapes{"2", "3", "4", "5", "2x2", "1+1+1+1", "3+1+2", "2x4"};
  return Topology::of_shape(shapes.at(random() % shapes.size()));
}

// Returns the first flaw of a random series of overlapping calls, whose stash is short by `missing` turns.
std::string flaw_of_series(std::uint32_t seed, std::size_t depth, std::size_t missing = 0) {
  std::mt19937 random(seed);
  const Topology topology = random_shape(random);
  std::vector<PlannedCall> calls;
  for (int left = 4; left > 0; --left) {
    const RandomCall call(random, topology, static_cast<int>(depth));
    calls.push_back(make_planned_call(call.spec, topology, call.params, call.chunks, true));
  }
  const std::size_t window = 2 + random() % 6;
  return find_flaw(calls, OverlapModel{depth, window, window - std::min(window, missing), seed});
}

TEST(Overlap, RandomCallsAreSoundAtTheSmallestCredit) {
  for (std::uint32_t seed = 0; seed < 1000; ++seed) ASSERT_EQ(flaw_of_series(seed, 1), "") << "seed " << seed;
}

TEST(Overlap, RandomCallsAreSoundWithMoreCredit) {
  for (std::uint32_t seed = 0; seed < 300; ++seed)
    ASSERT_EQ(flaw_of_series(seed, 2 + seed % 3), "") << "seed " << seed;
}

TEST(Overlap, TheVerifierFindsTheDeadlockThatTheStashPrevents) {
  int deadlocks = 0;
  for (std::uint32_t seed = 0; seed < 50; ++seed)
    deadlocks += flaw_of_series(seed, 1, SIZE_MAX).starts_with("deadlock at depth 1") ? 1 : 0;
  EXPECT_GT(deadlocks, 25);
}

TEST(Overlap, DoesNotChangeTheOrderOfAReduction) {
  std::mt19937 random(1);
  for (int sample = 0; sample < 1000; ++sample) {
    const Topology topology = random_shape(random);
    const RandomCall call(random, topology, 1 + sample % 4);
    const auto order = [&](bool overlaps) {
      return reduction_order(make_planned_call(call.spec, topology, call.params, call.chunks, overlaps));
    };
    ASSERT_EQ(order(true), order(false)) << call.spec.name() << " on " << topology.shape();
  }
}

TEST(Overlap, TheOrderOfAReductionTellsAlgorithmsApart) {
  const auto order = [](const char* name) {
    return reduction_order(make_planned_call(AlgorithmSpec::parse(name).value(), Topology::of_shape("4"),
                                             {.pattern = Pattern::all_reduce}, 8));
  };
  EXPECT_EQ(order("mesh_one_shot"), order("mesh_two_shot"));
  EXPECT_NE(order("mesh_one_shot"), order("ring"));
}

}  // namespace
}  // namespace troupe
