// The fixture of the tests that run whole jobs over MMIO, the transport whose ranks share nothing but a
// device's mapped memory.
#pragma once

#include <cstdlib>

#include "tests/support/processes.hpp"
#include "tests/transport/mmio/region_file.hpp"

namespace troupe::test {

/// Runs each rank as a process, with a plain file in place of the device's memory. The ranks are given no
/// address of a rendezvous server (the empty strings below), because they find each other in that memory.
class MmioTest : public testing::Test {
 protected:
  static constexpr std::size_t region_bytes = 4 << 20;

  /// Makes the calling process one rank of the job, and blocks until all ranks have joined.
  static Communicator join(int rank, int size, const JoinOptions& options = {}) {
    become_rank(rank, size, "");
    return Communicator::from_env(options);
  }

  static Process start_rank(int rank, int size, const RankBody& body) {
    return Process([&] {
      Communicator world = join(rank, size);
      body(world);
    });
  }

  static std::vector<Process> start(int size, const RankBody& body) { return start_job(size, body, ""); }

  static void run(int size, const RankBody& body) {
    std::vector<Process> job = start(size, body);
    expect_all_passed(job);
  }

  static void work_and_close(Communicator& world) {
    expect_working(world);
    world.close();
  }

  RegionFile file_{region_bytes};

 private:
  ScopedVariable transport_{"TROUPE_TRANSPORT", "mmio"};
  ScopedVariable path_{"TROUPE_MMIO_PATH", file_.path()};
  ScopedVariable timeout_{"TROUPE_TIMEOUT", std::to_string(hang_limit.count())};
};

}  // namespace troupe::test
