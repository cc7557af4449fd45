// `troupe tune`: times the candidate algorithms on a real job, and writes the fastest to the tuning file.
#include <fmt/core.h>

#include <memory>

#include "algorithms/pattern.hpp"
#include "cli/bench/measure.hpp"
#include "cli/bench/workload.hpp"
#include "cli/command.hpp"
#include "cli/job/job.hpp"
#include "cli/output.hpp"
#include "cli/values.hpp"
#include "platform/settings/launcher.hpp"
#include "platform/settings/tuning.hpp"

namespace troupe::cli {
namespace {

std::vector<Pattern> tunable_patterns() {
  std::vector<Pattern> patterns(all_patterns.begin(), all_patterns.end());
  std::erase_if(patterns, only_root_knows_counts);
  return patterns;
}

Pattern find_tunable_pattern(std::string_view name) {
  const Pattern pattern = find_pattern(name);
  if (only_root_knows_counts(pattern))
    usage_error(fmt::format("{} has nothing to tune, because every rank talks straight to the root",
                            name_of(pattern)));
  return pattern;
}

struct TuneRequest {
  std::vector<Pattern> patterns = tunable_patterns();
  BenchConfig config;
  std::string path = tuning_path();
  bool strict = false;
};

std::vector<Option> options_for(TuneRequest& request) {
  using Text = const std::string&;
  BenchConfig& config = request.config;
  return {
      {"OP", "NAME", "One collective (all of them)",
       [&](Text text) { request.patterns = {find_tunable_pattern(text)}; }},
      {"-p,--ranks", "N", "Ranks to start on this host; ignored inside a job",
       [&](Text text) { config.local_ranks = parse_int("-p", text, 1, max_local_ranks); }},
      {"-b,--minbytes", "SIZE", "First size (64)",
       [&](Text text) { config.sizes.min_bytes = parse_size("-b", text); }},
      {"-e,--maxbytes", "SIZE", "Last size (16M)",
       [&](Text text) { config.sizes.max_bytes = parse_size("-e", text); }},
      {"-f,--stepfactor", "FACTOR", "From one size to the next (4)",
       [&](Text text) { config.sizes.factor = parse_above("-f", text, 1); }},
      {"-n,--iters", "N", "Timed calls for each candidate (20)",
       [&](Text text) { config.iterations = parse_int("-n", text, 1, 1'000'000); }},
      {"--strict", "", "Tune a strict communicator", [&](Text) { request.strict = true; }},
      {"--output", "FILE", "The tuning file (the one that jobs read)",
       [&](Text text) { request.path = text; }},
  };
}

// Times the candidate algorithms at one size. Every rank gets the same times, so all pick the same winner.
TuningEntry find_fastest(Communicator& world, BenchConfig config, std::size_t count) {
  const std::size_t bytes = count * size_of(config.type);
  const Choice choice = world.choice(config.operation->name(), bytes);
  // Skip candidates that the cost model predicts to be this many times as slow as its own choice. The model
  // is not wrong by that much, and they would take most of the tuning time.
  constexpr double max_slowdown = 5;
  // Another algorithm must beat the model's choice by 3%, so that measurement noise does not decide.
  constexpr double margin = 0.97;
  const Estimate& model_choice = choice.candidates.front();
  double model_choice_time = 0;
  BenchResult best;
  for (const Estimate& candidate : choice.candidates) {
    if (candidate.time > max_slowdown * model_choice.time) break;
    config.algorithm = candidate.algorithm;
    const BenchResult row = measure_count(world, config, count);
    if (row.wrong) throw Error(ErrorCode::internal, candidate.algorithm + " gave a wrong result");
    if (&candidate == &model_choice) model_choice_time = row.microseconds;
    if (&candidate == &model_choice ||
        row.microseconds < std::min(best.microseconds, margin * model_choice_time))
      best = row;
  }
  if (world.rank() == 0) {
    print_line(fmt::format("{:<15}{:>10}  {:<42}{:>11.2f}  {:<42}{:>11.2f}", config.operation->name(), bytes,
                           best.algorithm, best.microseconds, model_choice.algorithm, model_choice_time));
  }
  return {choice.job, std::string(config.operation->name()), bytes, best.algorithm};
}

void tune_job(TuneRequest request) {
  Communicator world = Communicator::from_env({.strict = request.strict});
  if (world.rank() == 0) {
    add_tuning(request.path, {});  // Fail before measuring if the file cannot be written.
    print_line(fmt::format("{:<15}{:>10}  {:<42}{:>11}  {:<42}{:>11}", "# collective", "size (B)", "fastest",
                           "time (us)", "the cost model's choice", "time (us)"));
  }
  std::vector<TuningEntry> results;
  for (const Pattern pattern : request.patterns) {
    request.config.operation = &find_operation(name_of(pattern));
    for (const std::size_t count : counts_for(request.config, world.size()))
      results.push_back(find_fastest(world, request.config, count));
  }
  world.close();
  if (world.rank() != 0) return;
  add_tuning(request.path, results);
  print_line(fmt::format("# Wrote {} for: {}", request.path, results.front().job));
}

int tune(TuneRequest request, const Invocation& invocation) {
  BenchConfig& config = request.config;
  config.sizes.max_bytes =
      config.sizes.max_bytes.value_or(std::max<std::size_t>(16U << 20, config.sizes.min_bytes.value_or(0)));
  config.sizes.min_bytes =
      config.sizes.min_bytes.value_or(std::min<std::size_t>(64, *config.sizes.max_bytes));
  config.sizes.factor = config.sizes.factor.value_or(4);
  config.warmup_iterations = std::max(config.iterations / 2, 1);
  config.operation = &find_operation("barrier");
  const int job_size = read_placement(process_environment, false).size;
  validate(config, job_size);
  if (request.path.empty())
    usage_error("there is no tuning file to write: give --output, or set TROUPE_TUNING to a path");
  if (job_size == 1 && config.local_ranks == 1)
    usage_error("one rank has nothing to tune: give -p, or start this under a launcher");
  if (job_size == 1) return run_self(invocation.arguments, config.local_ranks);
  tune_job(std::move(request));
  return 0;
}

}  // namespace

Command tune_command() {
  const auto request = std::make_shared<TuneRequest>();
  return {.name = "tune",
          .summary = "Measure the candidate algorithms on a real job, and record the fastest for later runs",
          .options = options_for(*request),
          .run = [request](const Invocation& invocation) { return tune(*request, invocation); }};
}

}  // namespace troupe::cli
