// Every algorithm, hierarchy and engine on real processes, whose topology comes from a rank table.
#include <algorithm>
#include <map>

#include "tests/support/cases.hpp"
#include "tests/support/files.hpp"
#include "tests/support/processes.hpp"

namespace troupe::test {
namespace {

class Topologies : public ModeTest {
 protected:
  /// Runs `body` in a process for each rank. `hosts` gives each rank's host.
  void run_on(const std::vector<int>& hosts, const RankBody& body, const JoinOptions& options = {}) {
    const std::string path = folder_.write("table.json", rank_table_text(hosts));
    // A job on one host needs no root address.
    const ScopedVariable root("TROUPE_ROOT",
                              std::ranges::min(hosts) != std::ranges::max(hosts) ? unique_root() : "");
    std::vector<Process> processes;
    processes.reserve(hosts.size());
    for (int rank = 0; rank < std::ssize(hosts); ++rank) {
      processes.emplace_back([&] {
        Communicator world = Communicator::from_rank_table(path, rank, options);
        body(world);
        world.close();
      });
    }
    expect_all_passed(processes);
  }

  Folder folder_;
};

// Small chunks, so that modest buffers take many rounds.
constexpr const char* small_chunks = "chunk_bytes=2K,network_chunk_bytes=2K";

void run_with(Communicator& world, Kind kind, const std::string& algorithm, std::uint64_t seed) {
  const bool moves_only = kind != Kind::all_reduce && kind != Kind::reduce && kind != Kind::reduce_scatter &&
                          kind != Kind::reduce_scatterv;
  const std::size_t count = std::array<std::size_t, 4>{0, 3, 1'501, 20'011}.at(seed % 4);
  EXPECT_TRUE(run_case({.seed = seed,
                        .ranks = world.size(),
                        .kind = kind,
                        .type = moves_only || seed % 3 == 0 ? DataType::int32 : DataType::bf16,
                        .op = seed % 5 == 0 ? ReduceOp::avg : ReduceOp::sum,
                        .count = count,
                        .root = static_cast<int>(seed % world.size()),
                        .in_place = seed % 7 < 3,
                        .algorithm = algorithm},
                       world));
}

void run_every_algorithm(Communicator& world) {
  std::uint64_t seed = 0;
  for (int index = 0; index < kind_count; ++index) {
    for (const std::string& algorithm : algorithms_for(world, static_cast<Kind>(index))) {
      for (int size = 0; size < 4; ++size) run_with(world, static_cast<Kind>(index), algorithm, ++seed);
    }
  }
}

TEST_P(Topologies, EveryAlgorithmRunsOnProcesses) {
  const ScopedVariable platform("TROUPE_PLATFORM", small_chunks);
  run_on({0, 0, 0, 0, 0}, run_every_algorithm);
}

TEST_P(Topologies, EveryAlgorithmRunsWithOneSlotAChannel) {
  const ScopedVariable platform("TROUPE_PLATFORM", "channel_depth=1,chunk_bytes=16K,network_chunk_bytes=16K");
  run_on({0, 1, 0}, run_every_algorithm);
}

TEST_P(Topologies, HierarchiesRunOnUnequalHosts) {
  const ScopedVariable platform("TROUPE_PLATFORM", small_chunks);
  run_on({0, 1, 2, 0, 1, 0}, [](Communicator& world) {
    std::uint64_t seed = 0;
    for (int index = 0; index < static_cast<int>(Kind::all_to_all); ++index) {
      std::vector<std::string> names = algorithms_for(world, static_cast<Kind>(index));
      std::erase(names, "dissemination");
      for (std::size_t i = 0; i < names.size(); ++i) {
        const std::string pair = "(" + names[i] + "," + names[(i + 1) % names.size()] + ")";
        for (const char* combinator : {"sequence", "parallel", "sequence"})
          run_with(world, static_cast<Kind>(index), combinator + pair, ++seed);
      }
    }
  });
}

TEST_P(Topologies, AutomaticChoicesAgreeAndMatchTheReference) {
  for (const bool strict : {false, true}) {
    const auto body = [&](Communicator& world) {
      EXPECT_NE(world.choice("all_reduce", 64).job.find("shape 1+3+2"), std::string::npos);
      for (std::uint64_t seed = 0; seed < 30; ++seed) {
        Case call = random_case(seed, world, strict, 1U << 20);
        call.algorithm.clear();
        EXPECT_TRUE(run_case(call, world));
      }
      Communicator half = world.split(world.rank() % 2, 0).get();
      EXPECT_NE(half.choice("barrier", 0).job.find(world.rank() % 2 == 0 ? "shape 3x1" : "shape 2+1"),
                std::string::npos);
      expect_working(half);
    };
    run_on({0, 1, 1, 1, 2, 2}, body, {.strict = strict});
  }
}

TEST_P(Topologies, EnginesRunTheirBroadcasts) {
  const std::map<std::string, std::string> due{{"ccu_ms", "parallel(mesh_two_shot,nhr)"},
                                               {"ccu_sched", "parallel(mesh_two_shot,nhr)"},
                                               {"aicpu", "parallel(mesh_two_shot,nhr)"},
                                               {"aiv", "mesh_one_shot"},
                                               {"dpu", "sequence(mesh_two_shot,nhr)"}};
  for (const auto& entry : due) {
    const ScopedVariable engine("TROUPE_ENGINE", entry.first);
    run_on({0, 0, 1, 1}, [&](Communicator& world) {
      EXPECT_EQ(world.choice("broadcast", 80'044).chosen.algorithm, entry.second);
      run_with(world, Kind::broadcast, "", 3);
      expect_working(world);
    });
  }
}

TEST_P(Topologies, EveryUpstreamNameRuns) {
  run_on({0, 0, 1, 1, 2}, [](Communicator& world) {
    for (const char* name :
         {"CcuBroadcastMesh1D", "CcuBroadcastMesh1DMem2Mem", "CcuBroadcastParallelMesh1DNHRUBX",
          "CcuBroadcastNHR1DMem2Mem", "CcuBroadcastParallelMesh1DNHR", "InsBroadcastMesh1DTwoShot",
          "InsBroadcastParallelMesh1DNHRPcie", "InsBroadcastParallelMesh1DNHRUBX", "InsBroadcastNHR",
          "InsBroadcastParallelNHRNHRUboe", "InsBroadcastParallelMesh1DNHR", "AivBroadcastMesh1D",
          "InsBroadcastSequenceMeshNhrDPU"}) {
      run_with(world, Kind::broadcast, name, 3);
    }
  });
}

TROUPE_IN_ALL_MODES(Topologies);

TEST(SelectionConfig, IsRankZerosOnEveryRank) {
  const std::string root = unique_root();
  std::vector<Process> processes;
  processes.reserve(3);
  for (int rank = 0; rank < 3; ++rank) {
    processes.emplace_back([&] {
      become_rank(rank, 3, root);
      const ScopedVariable algorithm("TROUPE_ALGORITHM", rank == 0 ? "nb" : "star");
      const ScopedVariable platform("TROUPE_PLATFORM", rank == 0 ? "chunk_bytes=1K,channel_depth=2" : "");
      Communicator world = Communicator::from_env();
      EXPECT_EQ(world.choice("all_reduce", 4096).chosen.algorithm, "nb");
      run_with(world, Kind::all_reduce, "", 3);
      world.close();
    });
  }
  expect_all_passed(processes);
}

TEST(SelectionConfig, BadSettingsAreNamedBeforeTheJoin) {
  const auto refused = [](const char* name, const std::string& value, const std::string& words) {
    const ScopedVariable variable(name, value);
    return fails([] { Communicator::from_env(); }, ErrorCode::invalid_argument, words);
  };
  const Folder folder;
  const std::string pair = folder.write(
      "pair.json", R"({"server_list": [{"server_id": "a", "device": [{"rank_id": 0}, {"rank_id": 1}]}]})");
  EXPECT_TRUE(refused("TROUPE_ENGINE", "npu", "no engine \"npu\""));
  EXPECT_TRUE(refused("TROUPE_ALGORITHM", "gather=ring", "are mesh_one_shot, binomial_tree, star"));
  EXPECT_TRUE(refused("TROUPE_TUNING", folder.write("tuning.json", "{"), "tuning.json: not JSON"));
  EXPECT_TRUE(refused("TROUPE_RANK_TABLE", pair, "it has 2 ranks, but the job has 1"));
  EXPECT_TRUE(
      fails([&] { Communicator::from_rank_table(pair, 2); }, ErrorCode::invalid_argument, "rank is 2"));
}

}  // namespace
}  // namespace troupe::test
