// The longest property tests of tests/api, in sizes that are small enough for an emulated machine.
#include "tests/support/cases.hpp"
#include "tests/support/message_cases.hpp"
#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using RdmaCollectives = ModeTest;

TEST_P(RdmaCollectives, RandomCallsMatchTheReference) {
  for (const int ranks : {2, 3, 5}) {
    for (const bool strict : {false, true}) {
      const std::uint64_t seed = (GTEST_FLAG_GET(random_seed) * 10 + ranks) * 1000 + (strict ? 500 : 0);
      const auto body = [&](Communicator& world) {
        for (int i = 0; i < (strict ? 10 : 40); ++i)
          EXPECT_TRUE(run_case(random_case(seed + i, world, strict, 512U << 10), world));
        world.close();
      };
      run(ranks, body, {.strict = strict});
    }
  }
}

TEST_P(RdmaCollectives, EveryAlgorithmMatchesTheReference) {
  run(3, [](Communicator& world) {
    for (int index = 0; index < kind_count; ++index) {
      Case call{.ranks = 3, .kind = static_cast<Kind>(index), .count = 20'001, .root = 1, .in_place = true};
      for (const std::string& algorithm : algorithms_for(world, call.kind)) {
        call.algorithm = algorithm;
        EXPECT_TRUE(run_case(call, world));
      }
    }
  });
}

TEST_P(RdmaCollectives, RandomMessagesMatchTheModel) {
  run(3, [](Communicator& world) { run_random_messages(world, GTEST_FLAG_GET(random_seed), 120, 200'000); });
}

TROUPE_IN_ALL_MODES(RdmaCollectives);

}  // namespace
}  // namespace troupe::test
