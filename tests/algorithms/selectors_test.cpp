// How algorithms are chosen: the registry, HCCL's rules, and the cost model's choices in known cases.
#include <gtest/gtest.h>

#include <set>

#include "algorithms/analysis/timeline.hpp"
#include "algorithms/analysis/verifier.hpp"
#include "algorithms/chooser.hpp"
#include "algorithms/selectors/hccl_rules.hpp"
#include "tests/support/errors.hpp"

namespace troupe {
namespace {

using enum Pattern;
using test::fails;

constexpr std::size_t mib = 1U << 20;
constexpr ErrorCode invalid = ErrorCode::invalid_argument;

// A host with fixed parameters, so that no test depends on the machine that runs it.
Platform typical_host(const std::string& more = "") {
  return load_platform("host", "vector_bytes=32,l2_bytes=1M,l3_bytes=32M,network_bandwidth=10Gbit," + more);
}

CommunicatorInfo group_of(const char* shape, SelectionConfig policy = {}, const Wiring& wiring = {},
                          bool strict = false) {
  if (policy.engine.empty()) policy.engine = "host";
  CommunicatorInfo group{
      .topology = Topology::of_shape(shape).wired(wiring), .platform = typical_host(), .strict = strict};
  group.preferences = Preferences::of(policy, strict, "this job");
  return group;
}

SelectionConfig policy_with(const char* engine, const char* algorithms = "",
                            std::vector<TuningEntry> tuning = {}) {
  return {{}, engine, algorithms, std::move(tuning), {}};
}

AlgorithmChoice decide(const CommunicatorInfo& group, Pattern pattern, std::size_t bytes) {
  return AlgorithmChooser(group).choose(pattern,
                                        PayloadSize::of_bytes(pattern, bytes, DataType::fp32, group.size()));
}

double predict(const CommunicatorInfo& group, Pattern pattern, std::size_t bytes, const char* name = nullptr,
               DataType type = DataType::fp32) {
  const AlgorithmSpec spec =
      name != nullptr ? AlgorithmSpec::parse(name).value() : decide(group, pattern, bytes).spec;
  return AlgorithmChooser(group).predict(spec, pattern,
                                         PayloadSize::of_bytes(pattern, bytes, type, group.size()));
}

TEST(CostModel, GivesAFewRanksOfAHostOneShotAndThenTwoForGood) {
  for (const char* shape : {"2", "3"}) {
    std::vector<std::string> winners;
    for (std::size_t bytes = 64; bytes <= 256 * mib; bytes += bytes / 8 * 4) {
      const std::string name = decide(group_of(shape), all_reduce, bytes).spec.name();
      if (winners.empty() || winners.back() != name) winners.push_back(name);
    }
    EXPECT_EQ(winners, (std::vector<std::string>{"mesh_one_shot", "mesh_two_shot"})) << shape;
  }
}

TEST(CostModel, ScansDirectlyOnFewRanksInAChainIfLargeAndByDoublingOnMany) {
  for (const Pattern pattern : {scan, exclusive_scan}) {
    EXPECT_EQ(decide(group_of("4x1"), pattern, 8).spec.name(), "mesh_one_shot");
    EXPECT_EQ(decide(group_of("8"), pattern, 64 * mib).spec.name(), "ring");
    EXPECT_EQ(decide(group_of("8x1"), pattern, 64 * mib).spec.name(), "ring");
    EXPECT_EQ(decide(group_of("256x1"), pattern, 8).spec.name(), "recursive_doubling");
    EXPECT_NE(decide(group_of("256x1", {}, {}, true), pattern, 8).spec.name(), "recursive_doubling");
  }
}

TEST(Tuning, OfGatherDoesNotApplyToGatherv) {
  const CommunicatorInfo group =
      group_of("64x1", policy_with("host", "", {{"this job", "gather", 1, "binomial_tree"}}));
  EXPECT_EQ(decide(group, gather, 0).spec.name(), "binomial_tree");
  EXPECT_EQ(decide(group, gatherv, 0).spec.name(), "mesh_one_shot");
}

TEST(Choices, HoldForEveryCountOfTheirRange) {
  CommunicatorInfo slow = group_of("4x1");
  slow.round_trip = 10e-3;
  CommunicatorInfo staged = group_of("8", policy_with("aiv"));
  staged.platform.staging_bytes = 333;
  const std::vector<TuningEntry> tuning{{"this job", "broadcast", 1000, "star"},
                                        {"this job", "broadcast", 1050, "nb"},
                                        {"this job", "broadcast", 1100, "nhr"},
                                        {"this job", "all_reduce", 2100, "nb"}};
  for (const CommunicatorInfo& group :
       {group_of("3"), slow, staged, group_of("4", policy_with("host", "", tuning))}) {
    AlgorithmChooser chooser(group);
    for (const Pattern pattern : {broadcast, all_reduce}) {
      AlgorithmChoice previous = chooser.choose(pattern, {0, 4, 4});
      int ranges = 0;
      for (std::size_t count = 1; count < 2500; ++count) {
        const AlgorithmChoice choice = chooser.choose(pattern, {count, 4, 4});
        const bool is_new = !previous.counts.contains(count);
        ASSERT_TRUE(choice.counts.contains(count));
        ASSERT_EQ(choice.counts.first, is_new ? count : previous.counts.first);
        ASSERT_TRUE(is_new || choice.spec == previous.spec) << count;
        ranges += is_new ? 1 : 0;
        previous = choice;
      }
      EXPECT_LT(ranges, 80);
    }
  }
}

TEST(Tuning, ChangesAlgorithmAtTheExactSizeWithinASizeClass) {
  const CommunicatorInfo group = group_of(
      "4", policy_with("host", "",
                       {{"this job", "broadcast", 4096, "star"}, {"this job", "broadcast", 4400, "nb"}}));
  EXPECT_EQ(decide(group, broadcast, 4244).spec.name(), "star");
  EXPECT_EQ(decide(group, broadcast, 4248).spec.name(), "nb");
}

TEST(Engines, ReproduceEveryBroadcastRule) {
  const Wiring mesh;
  const Wiring two_die{.two_die = true};
  const Wiring clos{Fabric::clos};
  const Wiring partial{Fabric::mesh_clos};
  const Wiring full{.fabric = Fabric::mesh_clos, .fully_meshed = true};
  const Wiring pcie{.fabric = Fabric::mesh_clos, .pcie_mixed = true};
  struct Row {
    const char* engine;
    const char* shape;
    Wiring wiring;
    std::string_view name;
    std::size_t bytes = mib;
  };
  const std::vector<Row> rows{
      {"ccu_ms", "8", mesh, "CcuBroadcastMesh1D"},
      {"ccu_ms", "8", full, "CcuBroadcastMesh1D"},
      {"ccu_ms", "8", partial, "CcuBroadcastParallelMesh1DNHRUBX"},
      {"ccu_ms", "4x8", mesh, "CcuBroadcastParallelMesh1DNHR"},
      {"ccu_ms", "8", two_die, "InsBroadcastMesh1DTwoShot"},
      {"ccu_sched", "8", mesh, "CcuBroadcastMesh1DMem2Mem"},
      {"ccu_sched", "8", full, "CcuBroadcastMesh1DMem2Mem"},
      {"ccu_sched", "8", partial, "CcuBroadcastParallelMesh1DNHRUBX"},
      {"ccu_sched", "4x1", mesh, "CcuBroadcastNHR1DMem2Mem"},
      {"ccu_sched", "4x1", two_die, "CcuBroadcastNHR1DMem2Mem"},
      {"ccu_sched", "2x4x8", mesh, "CcuBroadcastParallelMesh1DNHR"},
      {"ccu_sched", "4x8", two_die, "InsBroadcastParallelMesh1DNHR"},
      {"ccu_sched", "8", pcie, "InsBroadcastParallelMesh1DNHRPcie"},
      {"ccu_sched", "8", clos, "InsBroadcastNHR"},
      {"aicpu", "8", mesh, "InsBroadcastMesh1DTwoShot"},
      {"aicpu", "8", full, "InsBroadcastMesh1DTwoShot"},
      {"aicpu", "8", pcie, "InsBroadcastParallelMesh1DNHRPcie"},
      {"aicpu", "8", partial, "InsBroadcastParallelMesh1DNHRUBX"},
      {"aicpu", "8", clos, "InsBroadcastNHR"},
      {"aicpu", "4x1x1", mesh, "InsBroadcastNHR"},
      {"aicpu", "2x4x1", mesh, "InsBroadcastParallelNHRNHRUboe"},
      {"aicpu", "2x4x8", clos, "InsBroadcastParallelNHRNHRUboe"},
      {"aicpu", "4x1", partial, "InsBroadcastNHR"},
      {"aicpu", "4x8", clos, "InsBroadcastNHR"},
      {"aicpu", "2x2x2x1", mesh, "InsBroadcastNHR"},
      {"aicpu", "4x8", mesh, "InsBroadcastParallelMesh1DNHR"},
      {"aicpu", "2x2x2x2", mesh, "InsBroadcastParallelMesh1DNHR"},
      {"aicpu", "4x8", partial, ""},
      {"aiv", "32x8", clos, "AivBroadcastMesh1D", 3200 * mib},
      {"aiv", "8", mesh, "InsBroadcastMesh1DTwoShot", 3200 * mib + 4},
      {"aiv", "257x1", mesh, "InsBroadcastNHR"},
      {"dpu", "4x8", mesh, "InsBroadcastSequenceMeshNhrDPU"},
      {"dpu", "4x1", clos, "InsBroadcastSequenceMeshNhrDPU"},
      {"dpu", "4x8", clos, ""},
      {"dpu", "8", mesh, ""},
  };
  std::set<std::string_view> seen;
  for (const auto& [engine, shape, wiring, name, bytes] : rows) {
    SCOPED_TRACE(std::string(engine) + " on " + shape + " " + std::string(name_of(wiring.fabric)));
    const CommunicatorInfo group = group_of(shape, policy_with(engine), wiring);
    if (name.empty()) {
      EXPECT_TRUE(fails([&] { decide(group, broadcast, mib); }, invalid,
                        std::string(engine) + " has no match: it needs"));
      continue;
    }
    const AlgorithmChoice decision = decide(group, broadcast, bytes);
    EXPECT_EQ(decision.hccl_name, name);
    seen.insert(decision.hccl_name);
    const PlannedCall planned =
        make_planned_call(decision.spec, group.topology, {.pattern = broadcast, .root = 3}, 200);
    EXPECT_EQ(find_flaw({&planned, 1}, 1), "");
  }
  EXPECT_EQ(seen.size(), hccl_broadcast_names().size());
}

TEST(Engines, LeaveOtherCollectivesToTheCostModel) {
  const AlgorithmChoice decision = decide(group_of("8", policy_with("dpu")), all_reduce, mib);
  EXPECT_EQ(decision.deciding.selector, "cost model");
  EXPECT_EQ(decision.hccl_name, "");
  EXPECT_TRUE(
      fails([] { group_of("8", policy_with("gpu")); }, invalid, "host, ccu_ms, ccu_sched, aicpu, aiv, dpu"));
}

TEST(Registry, RunsLowerPrioritiesFirstAndKeepsTheirReasons) {
  Selectors selectors = built_in_selectors();
  selectors.add(barrier, 7, "late",
                [](const SelectionRequest&) { return SelectorResult{family::star, "mine"}; });
  selectors.add(barrier, 5, "early",
                [](const SelectionRequest&) { return SelectorResult{std::nullopt, "not today"}; });
  const CommunicatorInfo group = group_of("4");
  const AlgorithmChoice decision = AlgorithmChooser(group, selectors).choose(barrier, {});
  EXPECT_EQ(decision.spec.name(), "star");
  EXPECT_EQ(decision.deciding.selector, "late");
  ASSERT_EQ(decision.passed.size(), 1U);
  EXPECT_EQ(decision.passed[0].reason, "not today");
  EXPECT_TRUE(
      fails([&] { selectors.add(broadcast, 18, "rival", nullptr); }, invalid, "\"engine rules\" has it"));
}

TEST(Forcing, AppliesToItsCollectiveOrWhereverItFits) {
  const CommunicatorInfo group = group_of("2x2", policy_with("host", "Ring; all_gather = Sequence(NB, nhr)"));
  EXPECT_EQ(decide(group, all_reduce, 4).spec.name(), "ring");
  EXPECT_EQ(decide(group, all_gather, 64).spec.name(), "sequence(nb,nhr)");
  const AlgorithmChoice other = decide(group, all_to_all, 64);
  EXPECT_EQ(other.deciding.selector, "cost model");
  EXPECT_EQ(other.passed.at(0).reason, "TROUPE_ALGORITHM names ring, but it has no plan for this collective");
}

TEST(Forcing, OneThatDoesNotFitListsThoseThatDo) {
  EXPECT_TRUE(fails([] { group_of("4", policy_with("host", "all_to_all=ring")); }, invalid,
                    "Those that do are mesh_one_shot, pairwise"));
  EXPECT_TRUE(fails([] { group_of("4", policy_with("host", "rign")); }, invalid, "TROUPE_ALGORITHM"));
  EXPECT_TRUE(
      fails([] { find_algorithm_spec("ring", all_reduce, true); }, invalid,
            "rank order, as a strict communicator must. Those that do are mesh_one_shot, mesh_two_shot"));
  for (const char* name :
       {"", "sequence()", "sequence(ring)", "parallel(ring,ring,ring)", "sequence(ring,sequence(nb,nb))"}) {
    EXPECT_TRUE(fails([&] { find_algorithm_spec(name, all_reduce, false); }, invalid, "no such algorithm"))
        << name;
  }
}

TEST(Recipes, KeepTheirNamesThroughTheirNumbers) {
  for (const char* name :
       {"dissemination", "parallel(nhr,star)", "sequence(ring,nb,nhr,star,pairwise,ring,double_ring)"}) {
    EXPECT_EQ(AlgorithmSpec(AlgorithmSpec::parse(name).value().id()).name(), name);
  }
  EXPECT_EQ(AlgorithmSpec::parse("RHD"), AlgorithmSpec(family::halving_doubling));
}

TEST(Forcing, AnUpstreamNameIsABroadcastOnly) {
  const CommunicatorInfo group = group_of("4x8", policy_with("host", "CcuBroadcastMesh1D"));
  EXPECT_EQ(decide(group, broadcast, mib).hccl_name, "CcuBroadcastMesh1D");
  EXPECT_EQ(decide(group, all_reduce, mib).deciding.selector, "cost model");
  EXPECT_TRUE(
      fails([] { find_algorithm_spec("InsBroadcastNHR", reduce, false); }, invalid, "it is a broadcast"));
}

TEST(Tuning, HoldsNearTheSizesMeasuredForThisJob) {
  const CommunicatorInfo group =
      group_of("4", policy_with("host", "",
                                {{"this job", "all_reduce", 1024, "star"},
                                 {"this job", "all_reduce", 16384, "nb"},
                                 {"another job", "broadcast", 1024, "no such thing"}}));
  EXPECT_EQ(decide(group, all_reduce, 4000).spec.name(), "star");
  EXPECT_EQ(decide(group, all_reduce, 4200).spec.name(), "nb");
  EXPECT_EQ(decide(group, all_reduce, 65536).deciding.selector, "tuning file");
  EXPECT_EQ(decide(group, all_reduce, mib).passed.at(0).reason, "no size near this one was measured");
  EXPECT_EQ(decide(group, broadcast, 1024).deciding.selector, "cost model");
}

TEST(CostModel, ChoosesPlansThatFillSlowLinks) {
  for (const char* shape : {"4x2", "3+2+1", "16x8"}) {
    CommunicatorInfo group = group_of(shape);
    group.platform = typical_host("network_bandwidth=1Gbit");
    const double hosts = group.topology.hosts();
    const double once = 64 * mib / 125e6;
    EXPECT_NEAR(predict(group, broadcast, 64 * mib) / once, 1.03, 0.03) << shape;
    EXPECT_NEAR(predict(group, all_reduce, 64 * mib) / once / (2 * (hosts - 1) / hosts), 1.03, 0.03) << shape;
  }
}

TEST(Tuning, SaysWhenItIsAllForOtherJobs) {
  const CommunicatorInfo group =
      group_of("4", policy_with("host", "", {{"another job", "broadcast", 1024, "nb"}}));
  EXPECT_NE(decide(group, broadcast, 1024).passed.at(0).reason.find("such as \"another job\""),
            std::string::npos);
}

TEST(CostModel, ChargesARingOnceAHostHoweverManyRanksThatHas) {
  const double small_hosts = predict(group_of("4x8"), broadcast, 1024 * mib, "ring");
  EXPECT_NEAR(predict(group_of("4x64"), broadcast, 1024 * mib, "ring") / small_hosts, 1, 0.05);
}

TEST(Timelines, TakeAboutAsLongAsPredicted) {
  const CommunicatorInfo group = group_of("4x2");
  for (const Pattern pattern : {broadcast, all_reduce, gather, scatter, all_gather, all_to_all}) {
    const AlgorithmSpec spec = decide(group, pattern, 16 * mib).spec;
    const Timeline timeline =
        simulate(spec, pattern, PayloadSize::of_bytes(pattern, 16 * mib, DataType::fp32, 8), group);
    const double drawn = std::ranges::max(timeline.spans, {}, &Timeline::Span::end).end;
    EXPECT_NEAR(drawn / predict(group, pattern, 16 * mib), 1, 0.3) << name_of(pattern);
  }
}

TEST(CostModel, ChoosesFewHopsForSmallCalls) {
  const CommunicatorInfo group = group_of("64x8");
  EXPECT_LT(predict(group, all_reduce, 64), 10 * group.platform.network_latency);
  EXPECT_GT(predict(group, all_reduce, 64, "ring"), 126 * group.platform.network_latency);
  EXPECT_EQ(decide(group_of("2"), all_reduce, 64).spec.name(), "mesh_one_shot");
}

TEST(CostModel, ChargesForAccumulatorsOnTheWire) {
  const CommunicatorInfo group = group_of("16x1");
  const double ratio = predict(group, all_reduce, 256 * mib, "ring", DataType::bf16) /
                       predict(group, all_reduce, 256 * mib, "ring");
  EXPECT_NEAR(ratio, 44.0 / 30, 0.1);
}

TEST(CostModel, KeepsStrictCommunicatorsInRankOrder) {
  const CommunicatorInfo group = group_of("4x4", {}, {}, true);
  EXPECT_EQ(decide(group, all_reduce, 64 * mib).spec.name(), "mesh_two_shot");
  EXPECT_NE(decide(group, broadcast, 64 * mib).spec.name(), "mesh_two_shot");
}

TEST(CostModel, KnowsThatAMeshHasALinkForEachPair) {
  CommunicatorInfo mesh = group_of("8");
  CommunicatorInfo clos = group_of("8", {}, {Fabric::clos});
  mesh.platform = clos.platform = load_platform("Ascend910B");
  EXPECT_LT(predict(mesh, all_reduce, 256 * mib, "mesh_two_shot") * 3,
            predict(clos, all_reduce, 256 * mib, "mesh_two_shot"));
}

}  // namespace
}  // namespace troupe
