#include "cli/bench/measure.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <troupe/communicator.hpp>

#include "algorithms/reduction_order.hpp"
#include "cli/bench/workload.hpp"
#include "cli/output.hpp"
#include "messages/clock.hpp"

namespace troupe::cli {
namespace {

// `Communicator::choice` takes a reduction to be a sum. A floating-point minimum or maximum does not round,
// so it gets the algorithm of a sum of integers.
DataType type_planned_as_sum(const BenchConfig& config) {
  if (!kernels::is_floating(config.type) || depends_on_order(config.type, config.op)) return config.type;
  if (config.type == DataType::fp64) return DataType::int64;
  return config.type == DataType::fp32 ? DataType::int32 : DataType::int16;
}

}  // namespace

// Each call gets freshly written input, as it would in an application. An unchanged buffer would stay in the
// reading rank's cache, and make shared memory look faster than it is.
BenchResult measure_count(Communicator& world, const BenchConfig& config, std::size_t count) {
  const std::size_t bytes = count * size_of(config.type);
  const int iterations = config.warmup_iterations + config.iterations;
  Workload workload(config, world.rank(), world.size(), count);
  std::vector<double> times;
  times.reserve(config.iterations);
  bool wrong = false;

  for (int round = 0; round < iterations; ++round) {
    workload.fill(round);
    world.barrier().get();
    const auto start = Clock::now();
    config.operation->call(world, workload.arguments());
    const std::chrono::duration<double, std::micro> took = Clock::now() - start;
    if (round >= config.warmup_iterations) times.push_back(took.count());

    if (config.check == CheckLevel::none || wrong) continue;
    if (const auto index =
            workload.first_error(round, config.check == CheckLevel::complete || round == iterations - 1)) {
      print_diagnostic(fmt::format("rank {} got a wrong element {} in call {} of {} bytes", world.rank(),
                                   *index, round + 1, bytes));
      wrong = true;
    }
  }

  std::ranges::nth_element(times, times.begin() + config.iterations / 2);
  std::array<double, 2> worst{times[config.iterations / 2], wrong ? 1.0 : 0.0};
  world.all_reduce(worst, worst, ReduceOp::max).get();
  BenchResult row{
      .bytes = bytes, .microseconds = worst[0], .wrong = worst[1] != 0, .algorithm = config.algorithm};
  if (row.algorithm.empty() && config.operation->collective != CallKind::send) {
    row.algorithm =
        world.choice(config.operation->name(), bytes, type_planned_as_sum(config)).chosen.algorithm;
  }
  return row;
}

std::vector<std::size_t> counts_for(const BenchConfig& config, int ranks) {
  std::vector<std::size_t> counts;
  for (std::optional size = config.sizes.first(); size; size = config.sizes.after(*size)) {
    const std::size_t count = count_for(config, ranks, *size);
    if (counts.empty() || counts.back() != count) counts.push_back(count);
  }
  return counts;
}

bool measure(const BenchConfig& config) {
  Communicator world = Communicator::from_env();
  std::optional<BenchReport> report;
  if (world.rank() == 0) report.emplace(config, world.size());

  bool right = true;
  for (const std::size_t count : counts_for(config, world.size())) {
    const BenchResult row = measure_count(world, config, count);
    right = right && !row.wrong;
    if (report) report->add(row);
  }
  if (report) report->finish();
  world.close();
  return right;
}

}  // namespace troupe::cli
