// The verifier must reject plans that were broken on purpose.
#include "algorithms/analysis/verifier.hpp"

#include <gtest/gtest.h>

#include <functional>

namespace troupe {
namespace {

PlannedCall planned_call_of(const char* name, Pattern pattern, int ranks, std::size_t chunks = 1,
                            int max_in_flight = 4) {
  return make_planned_call(AlgorithmSpec::parse(name).value(), Topology::of_shape(std::to_string(ranks)),
                           {.pattern = pattern, .max_in_flight = max_in_flight}, chunks);
}

// An all-reduce of one block whose plans are written by hand.
PlannedCall handmade(int ranks, const std::function<void(int, Plan&)>& write) {
  PlannedCall planned = planned_call_of("star", Pattern::all_reduce, ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    planned.plans[rank] = {};
    planned.plans[rank].scratch_cells = 1;
    write(rank, planned.plans[rank]);
  }
  return planned;
}

testing::AssertionResult rejected(const PlannedCall& planned, const std::string& words, std::size_t depth = 4,
                                  bool strict = false) {
  const std::string flaw = find_flaw({&planned, 1}, depth, strict);
  if (flaw.find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << (flaw.empty() ? "it passed" : flaw);
}

PlannedCall swap_then(std::initializer_list<Operand> first_sources,
                      std::initializer_list<Operand> second_sources) {
  return handmade(2, [&](int rank, Plan& plan) {
    plan.add({}, {input}, {peer(1 - rank)});
    plan.add({}, rank == 0 ? first_sources : second_sources, {output});
  });
}

TEST(Verifier, PassesAHandmadeSwap) {
  const PlannedCall planned = swap_then({input, peer(1)}, {peer(0), input});
  EXPECT_EQ(find_flaw({&planned, 1}, 1, true), "");
}

TEST(Verifier, FindsWrongContributions) {
  EXPECT_TRUE(
      rejected(swap_then({peer(1)}, {peer(0), input}), "rank 0 (block 0, chunk 0) lacks a contribution"));
  EXPECT_TRUE(rejected(swap_then({input, peer(1)}, {peer(0), input, input}),
                       "rank 1 (block 0, chunk 0) has a contribution too many"));
  const PlannedCall own_twice = handmade(2, [](int, Plan& plan) { plan.add({}, {input, input}, {output}); });
  EXPECT_TRUE(rejected(own_twice, "has the wrong contributions"));
}

TEST(Verifier, FindsRanksThatReduceInDifferentOrders) {
  EXPECT_TRUE(rejected(swap_then({input, peer(1)}, {input, peer(0)}), "in another order"));
}

TEST(Verifier, FindsThatARingIsNotStrict) {
  EXPECT_TRUE(rejected(planned_call_of("ring", Pattern::all_reduce, 3, 3), "not a left fold", 4, true));
}

TEST(Verifier, FindsOperandsOutOfRankOrderWhereThatIsPromised) {
  PlannedCall swapped = swap_then({peer(1), input}, {input, peer(0)});
  EXPECT_EQ(find_flaw({&swapped, 1}, 1), "");
  swapped.keeps_operand_order = true;
  EXPECT_TRUE(rejected(swapped, "out of rank order"));

  PlannedCall scan = planned_call_of("recursive_doubling", Pattern::scan, 6);
  EXPECT_TRUE(rejected(scan, "not a left fold", 4, true));
  Plan& last = scan.plans[5];
  std::swap(last.operands[last.steps[0].first_operand], last.operands[last.steps[0].first_operand + 1]);
  EXPECT_TRUE(rejected(scan, "rank 5 (block 0, chunk 0) has its operands out of rank order"));
}

TEST(Verifier, TellsTheTwoScansApart) {
  PlannedCall planned = planned_call_of("ring", Pattern::scan, 3);
  planned.pattern = Pattern::exclusive_scan;
  EXPECT_TRUE(rejected(planned, "has no output"));
  planned = planned_call_of("ring", Pattern::exclusive_scan, 3);
  planned.pattern = Pattern::scan;
  EXPECT_TRUE(rejected(planned, "lacks a contribution"));
}

TEST(Verifier, FindsARoundedValueThatIsPassedOnAsAnAccumulator) {
  PlannedCall planned = planned_call_of("recursive_doubling", Pattern::scan, 4);
  for (Operand& operand : planned.plans[1].operands) {
    if (operand.place == Place::scratch) operand = output;
  }
  EXPECT_TRUE(rejected(planned, "widens a value that was already rounded"));
}

TEST(Verifier, FindsAValueThatIsRoundedTwice) {
  PlannedCall planned = planned_call_of("ring", Pattern::all_reduce, 3, 3);
  for (Plan& plan : planned.plans) {
    for (Operand& operand : plan.operands) operand.partial = false;
  }
  EXPECT_TRUE(rejected(planned, "already rounded"));
}

TEST(Verifier, FindsRanksThatWaitForEachOther) {
  const PlannedCall planned = handmade(2, [](int rank, Plan& plan) {
    plan.add({}, {peer(1 - rank)}, {scratch(0)});
    plan.add({}, {input}, {peer(1 - rank)});
  });
  EXPECT_TRUE(rejected(planned, "deadlock at depth 4: in all_reduce, rank 0 waits for a frame from rank 1"));
}

TEST(Verifier, FindsPlansThatNeedMoreCreditThanTheyHave) {
  for (const char* name : {"mesh_one_shot", "mesh_two_shot", "halving_doubling"}) {
    const PlannedCall planned = planned_call_of(name, Pattern::all_reduce, 8, 40);
    EXPECT_EQ(find_flaw({&planned, 1}, 4), "") << name;
    EXPECT_TRUE(rejected(planned, "waits for credit", 1)) << name;
  }
}

TEST(Verifier, FindsAStrayFrameAloneAndInTheNextCall) {
  std::vector scenes(2, planned_call_of("star", Pattern::broadcast, 2));
  scenes[0].plans[0].add({}, {input}, {peer(1)});
  EXPECT_TRUE(rejected(scenes[0], "rank 1 never reads a frame from rank 0"));
  EXPECT_NE(find_flaw(scenes, 1).find("meant for another step"), std::string::npos);
}

TEST(Verifier, FindsFramesReadOutOfOrder) {
  PlannedCall planned = planned_call_of("mesh_one_shot", Pattern::all_gather, 3);
  std::swap(planned.plans[0].steps[1].block, planned.plans[0].steps[2].block);
  EXPECT_TRUE(rejected(planned, "meant for another step"));
}

TEST(Verifier, FindsAWriteThatRacesAReadInPlace) {
  PlannedCall planned = planned_call_of("mesh_one_shot", Pattern::all_to_all, 2);
  std::ranges::reverse(planned.plans[0].steps);
  EXPECT_TRUE(rejected(planned, "in place, a write has raced over"));
}

TEST(Verifier, FindsScratchThatIsReusedTooSoon) {
  PlannedCall planned = planned_call_of("nhr", Pattern::all_reduce, 8, 40);
  for (Operand& operand : planned.plans[3].operands) operand.cells = 1;
  EXPECT_TRUE(rejected(planned, "reads what a write has raced over"));
}

TEST(Verifier, FindsBuffersThatARankDoesNotHave) {
  PlannedCall gather = planned_call_of("star", Pattern::gather, 2);
  gather.plans[1].add({1}, {input}, {output});
  EXPECT_TRUE(rejected(gather, "has no output"));
  EXPECT_TRUE(
      rejected(handmade(1, [](int, Plan& plan) { plan.add({}, {input}, {input}); }), "writes to the input"));
  EXPECT_TRUE(
      rejected(handmade(1, [](int, Plan& plan) { plan.add({}, {scratch(0)}, {output}); }), "never written"));
  EXPECT_TRUE(rejected(handmade(1, [](int, Plan& plan) { plan.add({}, {input}, {scratch(1)}); }),
                       "outside the scratch"));
}

TEST(Verifier, FindsABarrierThatLetsARankOutEarly) {
  PlannedCall planned = planned_call_of("dissemination", Pattern::barrier, 5);
  for (Plan& plan : planned.plans) plan.steps.resize(4);
  EXPECT_TRUE(rejected(planned, "rank 0 may leave the barrier before rank 1 enters it"));
}

TEST(Verifier, RejectsEveryPlanWithAStepLeftOut) {
  for (const char* name : {"ring", "nb", "recursive_doubling", "double_binary_tree", "mesh_two_shot"}) {
    const PlannedCall whole = planned_call_of(name, Pattern::all_reduce, 5, 20);
    for (std::size_t rank = 0; rank < whole.plans.size(); ++rank) {
      for (std::ptrdiff_t step = 0; step < std::ssize(whole.plans[rank].steps); ++step) {
        PlannedCall broken = whole;
        broken.plans[rank].steps.erase(broken.plans[rank].steps.begin() + step);
        EXPECT_NE(find_flaw({&broken, 1}, 4), "") << name << ", rank " << rank << ", step " << step;
      }
    }
  }
}

}  // namespace
}  // namespace troupe
