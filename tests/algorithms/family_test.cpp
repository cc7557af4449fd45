// Runs every algorithm and hierarchy through the verifier, and compares plans with the algorithms' published
// schedules.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "algorithms/analysis/verifier.hpp"
#include "algorithms/planner/planner.hpp"
#include "tests/algorithms/random_topology.hpp"

namespace troupe {
namespace {

using test::pick;
using test::random_topology;

struct PlanCase {
  AlgorithmSpec spec;
  Pattern pattern;
  int root;
  /// How many times each step runs. 0 stands for a call so small that most blocks are empty.
  std::size_t turns;
};

PlannedCall planned_call_of(const PlanCase& plan_case, const Topology& topology, int depth) {
  const PlanParams role{plan_case.pattern, 0, topology.ranks(), plan_case.root, depth};
  const PlanLayout layout = make_plan(plan_case.spec, topology, role).layout;
  const std::size_t per_turn = layout.parts * (has_one_vector(plan_case.pattern) ? layout.blocks : 1);
  // With several turns, leave out one chunk, so that the last block is shorter than the others.
  const std::size_t chunks =
      plan_case.turns == 0 ? 1 : plan_case.turns * per_turn - (plan_case.turns > 1 ? 1 : 0);
  return make_planned_call(plan_case.spec, topology, role, chunks);
}

testing::AssertionResult sound(const std::vector<PlanCase>& trials, const Topology& topology, int depth) {
  std::vector<PlannedCall> scenes;
  std::string names;
  bool strict = true;
  for (const PlanCase& plan_case : trials) {
    scenes.push_back(planned_call_of(plan_case, topology, depth));
    names += plan_case.spec.name() + " from root " + std::to_string(plan_case.root) + ", ";
    strict = strict && plan_case.spec.unsupported_reason(plan_case.pattern, true).empty();
  }
  const std::string flaw = find_flaw(scenes, depth, strict);
  if (flaw.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << names << "shape " << topology.shape() << ", depth " << depth << ": "
                                     << flaw;
}

PlanCase random_hierarchy(std::mt19937& random, int ranks) {
  while (true) {
    const Combinator combinator = pick(random, std::array{Combinator::sequence, Combinator::parallel});
    std::vector<const Algorithm*> parts(combinator == Combinator::sequence ? 2 + random() % 3 : 2);
    for (const Algorithm*& part : parts) part = pick(random, algorithms());
    const PlanCase plan_case{
        {combinator, parts}, pick(random, all_patterns), static_cast<int>(random() % ranks), random() % 4};
    if (plan_case.spec.unsupported_reason(plan_case.pattern, false).empty()) return plan_case;
  }
}

class EachAlgorithm : public testing::TestWithParam<std::string> {};

TEST_P(EachAlgorithm, IsSoundFromOneRankTo64) {
  const AlgorithmSpec spec = AlgorithmSpec::parse(GetParam()).value();
  int verified = 0;
  for (const Pattern pattern : all_patterns) {
    if (!spec.unsupported_reason(pattern, false).empty()) continue;
    for (int ranks = 1; ranks <= 64; ++ranks, ++verified) {
      const Topology host = Topology::of_shape(std::to_string(ranks));
      const int root = has_root(pattern) ? (ranks * 5 + 3) / 7 % ranks : 0;
      ASSERT_TRUE(sound({{spec, pattern, root, 3}, {spec, pattern, 0, ranks % 2U}}, host, 1));
      ASSERT_TRUE(sound({{spec, pattern, root, ranks <= 12 ? 11U : 2U}}, host, 2 + ranks % 3));
    }
  }
  EXPECT_GE(verified, 64);
}

std::vector<std::string> names() {
  std::vector<std::string> names;
  for (const Algorithm* algorithm : algorithms()) names.emplace_back(algorithm->name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Family, EachAlgorithm, testing::ValuesIn(names()),
                         [](const auto& each) { return each.param; });

TEST(Hierarchies, EveryPairOfAlgorithmsCombines) {
  const Topology uneven = Topology::of_shape("3+1+5+2+3");
  int verified = 0;
  for (const Algorithm* inner : algorithms()) {
    for (const Algorithm* outer : algorithms()) {
      for (const Combinator combinator : {Combinator::sequence, Combinator::parallel}) {
        const AlgorithmSpec spec(combinator, {inner, outer});
        for (const Pattern pattern : all_patterns) {
          if (!spec.unsupported_reason(pattern, false).empty()) continue;
          ASSERT_TRUE(sound({{spec, pattern, 7, 3}, {spec, pattern, 0, 1}}, uneven, 1 + verified++ % 2));
        }
      }
    }
  }
  // Thirteen algorithms are defined by trees, and all of those support all_reduce.
  EXPECT_GT(verified, 2 * 13 * 13);
}

TEST(Hierarchies, RandomOnesAreSoundBackToBack) {
  std::mt19937 random(1);
  for (int sample = 0; sample < 1500; ++sample) {
    const int ranks = 1 + static_cast<int>(random() % 40);
    const Topology topology = random_topology(random, ranks, 9);
    const PlanCase first = random_hierarchy(random, ranks);
    const PlanCase second = random_hierarchy(random, ranks);
    ASSERT_TRUE(sound({first, second}, topology, pick(random, std::array{1, 1, 2, 4})))
        << "sample " << sample;
  }
}

TEST(Hierarchies, LargeUnevenOnesAreSound) {
  std::mt19937 random(2);
  for (const int ranks : {65, 100, 127, 130, 200, 256, 257, 300, 511, 700}) {
    const Topology topology = random_topology(random, ranks, 16);
    PlanCase plan_case = random_hierarchy(random, ranks);
    plan_case.turns = ranks < 300 ? 2 : 1;
    ASSERT_TRUE(sound({plan_case}, topology, 1));
  }
}

TEST(Hierarchies, AThousandUnevenRanksAreSound) {
  std::mt19937 random(3);
  const Topology topology = random_topology(random, 1024, 16);
  const auto named = [](const char* name) { return AlgorithmSpec::parse(name).value(); };
  EXPECT_TRUE(sound({{named("sequence(mesh_two_shot,nhr)"), Pattern::all_reduce, 0, 1}}, topology, 1));
  EXPECT_TRUE(sound({{named("sequence(ring,double_binary_tree)"), Pattern::reduce, 1000, 3},
                     {named("sequence(star,recursive_doubling)"), Pattern::all_reduce, 0, 3}},
                    topology, 1));
  EXPECT_TRUE(
      sound({{named("parallel(mesh_one_shot,binomial_tree)"), Pattern::scatter, 77, 1}}, topology, 1));
}

using Sends = std::set<std::array<int, 3>>;  // hop, peer, block

Sends sends_of(const Algorithm& algorithm, Pattern pattern, int rank, int ranks) {
  const Plan plan =
      make_plan(algorithm, Topology::of_shape(std::to_string(ranks)), {pattern, rank, ranks, 0, 4});
  Sends sends;
  for (const Step& step : plan.steps) {
    for (const Operand& sink : plan.sinks(step)) {
      if (sink.place == Place::peer) sends.insert({step.hop, sink.index, step.block});
    }
  }
  return sends;
}

// The published schedules are given in ranks and steps, whereas the planners work with trees, so this is an
// independent check.
TEST(Schedules, NhrAndNbSendWhatTheirDefinitionsSay) {
  for (int p = 2; p <= 40; ++p) {
    const int r = p / 3;
    const int steps = family::ceil_log2(p);
    const auto mod = [&](int index) { return (index % p + p) % p; };
    std::array<Sends, 4> due;
    for (int k = 0, d = 1; k < steps; ++k, d *= 2) {
      for (int i = 0; i < (p - 1 + d) / (2 * d); ++i) {
        due[0].insert({k, mod(r - d), mod(r - d - 2 * d * i)});
        due[1].insert({steps - 1 - k, mod(r + d), mod(r - 2 * d * i)});
        due[2].insert({k, mod(r + d), mod(r + d + 2 * d * i)});
      }
      for (int i = 0; i < std::min(d, p - d); ++i) due[3].insert({k, mod(r + d), mod(r - i)});
    }
    EXPECT_EQ(sends_of(family::nhr, Pattern::reduce_scatter, r, p), due[0]) << p;
    EXPECT_EQ(sends_of(family::nhr, Pattern::all_gather, r, p), due[1]) << p;
    EXPECT_EQ(sends_of(family::nb, Pattern::reduce_scatter, r, p), due[2]) << p;
    EXPECT_EQ(sends_of(family::nb, Pattern::all_gather, r, p), due[3]) << p;
  }
}

// The manual gives each algorithm's number of hops, and how much its busiest rank sends, in multiples of the
// vector's size.
TEST(Schedules, AllReducesHaveTheirDocumentedHopsAndBytes) {
  const std::vector<std::tuple<const char*, std::size_t, double>> figures{{"mesh_one_shot", 1, 7},
                                                                          {"mesh_two_shot", 2, 1.75},
                                                                          {"mesh_ring_order", 2, 1.75},
                                                                          {"ring", 14, 1.75},
                                                                          {"double_ring", 14, 1.75},
                                                                          {"recursive_doubling", 3, 3},
                                                                          {"halving_doubling", 6, 1.75},
                                                                          {"nhr", 6, 1.75},
                                                                          {"nb", 6, 1.75},
                                                                          {"binomial_tree", 6, 3},
                                                                          {"double_binary_tree", 6, 2},
                                                                          {"pairwise", 14, 1.75},
                                                                          {"star", 2, 7}};
  for (const auto& [name, hops, vectors] : figures) {
    double most = 0;
    for (int rank = 0; rank < 8; ++rank) {
      const Plan plan = make_plan(AlgorithmSpec::parse(name).value(), Topology::of_shape("8"),
                                  {Pattern::all_reduce, rank, 8, 0, 4});
      EXPECT_EQ(plan.hop_levels.size(), hops) << name;
      double frames = 0;
      for (const Step& step : plan.steps)
        frames += static_cast<double>(std::ranges::count(plan.sinks(step), Place::peer, &Operand::place));
      most = std::max(most, frames / plan.layout.blocks / plan.layout.parts);
    }
    EXPECT_EQ(most, vectors) << name;
  }
}

TEST(Schedules, ParallelUsesBothLinkClassesAtEveryHop) {
  const Topology topology = Topology::of_shape("2x2");
  const Plan plan = make_plan(AlgorithmSpec::parse("parallel(mesh_two_shot,nhr)").value(), topology,
                              {Pattern::all_reduce, 0, 4, 0, 4});
  std::vector<std::set<int>> levels(plan.hop_levels.size());
  for (const Step& step : plan.steps) {
    for (const Operand& sink : plan.sinks(step)) {
      if (sink.place == Place::peer) levels.at(step.hop).insert(topology.meeting_level(0, sink.index));
    }
  }
  EXPECT_EQ(levels, std::vector(4, std::set{0, 1}));
}

}  // namespace
}  // namespace troupe
