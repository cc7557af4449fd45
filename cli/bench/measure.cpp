#include "cli/bench/measure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <troupe/communicator.hpp>

#include "cli/bench/workload.hpp"
#include "cli/output.hpp"
#include "messages/clock.hpp"

namespace troupe::cli {

// The input is rewritten before each call, as an application would just have done: unchanged buffers stay in
// the reader's cache, and flatter shared memory. The figure is the slowest rank's median.
Row measure_count(Communicator& world, const Trial& trial, std::size_t count) {
  const std::size_t bytes = count * size_of(trial.type);
  const int rounds = trial.warm_up_rounds + trial.rounds;
  Workload workload(trial, world.rank(), world.size(), count);
  std::vector<double> times;
  times.reserve(trial.rounds);
  bool wrong = false;

  for (int round = 0; round < rounds; ++round) {
    workload.fill(round);
    world.barrier().get();
    const auto start = Clock::now();
    trial.operation->call(world, workload.arguments());
    const std::chrono::duration<double, std::micro> took = Clock::now() - start;
    if (round >= trial.warm_up_rounds) times.push_back(took.count());

    if (trial.check == Check::none || wrong) continue;
    if (const auto index =
            workload.first_error(round, trial.check == Check::complete || round == rounds - 1)) {
      say(fmt::format("rank {} got a wrong element {} in call {} of {} bytes", world.rank(), *index,
                      round + 1, bytes));
      wrong = true;
    }
  }

  std::ranges::nth_element(times, times.begin() + trial.rounds / 2);
  std::array<double, 2> worst{times[trial.rounds / 2], wrong ? 1.0 : 0.0};
  world.all_reduce(worst, worst, ReduceOp::max).get();
  Row row{.bytes = bytes, .microseconds = worst[0], .wrong = worst[1] != 0, .algorithm = trial.algorithm};
  if (row.algorithm.empty() && trial.operation->collective != Collective::send) {
    row.algorithm = world.choice(trial.operation->name(), bytes, trial.type).chosen.algorithm;
  }
  return row;
}

std::vector<std::size_t> counts_for(const Trial& trial, int ranks) {
  std::vector<std::size_t> counts;
  for (std::optional size = trial.sizes.first(); size; size = trial.sizes.after(*size)) {
    const std::size_t count = count_for(trial, ranks, *size);
    if (counts.empty() || counts.back() != count) counts.push_back(count);
  }
  return counts;
}

bool measure(const Trial& trial) {
  Communicator world = Communicator::from_env();
  std::optional<Report> report;
  if (world.rank() == 0) report.emplace(trial, world.size());

  bool right = true;
  for (const std::size_t count : counts_for(trial, world.size())) {
    const Row row = measure_count(world, trial, count);
    right = right && !row.wrong;
    if (report) report->add(row);
  }
  if (report) report->finish();
  world.close();
  return right;
}

}  // namespace troupe::cli
