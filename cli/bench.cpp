// troupe bench
#include <memory>

#include "cli/bench/measure.hpp"
#include "cli/bench/trial.hpp"
#include "cli/command.hpp"
#include "cli/job/job.hpp"
#include "cli/values.hpp"
#include "platform/choice.hpp"
#include "platform/launcher.hpp"

namespace troupe::cli {
namespace {

constexpr int most_rounds = 100'000'000;

std::vector<Option> options_for(Trial& trial) {
  using Text = const std::string&;
  return {
      {"OP", "NAME", "A collective such as all_reduce, or send_recv",
       [&](Text text) { trial.operation = &find_operation(text); }},
      {"-p,--ranks,--npus", "N", "Ranks to start on this host; ignored inside a job",
       [&](Text text) { trial.local_ranks = parse_int("-p", text, 1, most_local_ranks); }},
      {"-b,--minbytes", "SIZE", "First size of the call's largest buffer (64M)",
       [&](Text text) { trial.sizes.least = parse_size("-b", text); }},
      {"-e,--maxbytes", "SIZE", "Last size (64M)",
       [&](Text text) { trial.sizes.most = parse_size("-e", text); }},
      {"-i,--stepbytes", "SIZE", "Add this to get the next size (a tenth of the range)",
       [&](Text text) { trial.sizes.step = parse_size("-i", text); }},
      {"-f,--stepfactor", "FACTOR", "Multiply by this instead",
       [&](Text text) { trial.sizes.factor = parse_above("-f", text, 1); }},
      {"-n,--iters", "N", "Timed calls at each size (20)",
       [&](Text text) { trial.rounds = parse_int("-n", text, 1, most_rounds); }},
      {"-w,--warmup_iters", "N", "Untimed calls before those (10)",
       [&](Text text) { trial.warm_up_rounds = parse_int("-w", text, 0, most_rounds); }},
      {"-d,--datatype", "TYPE", "Element type (fp32)",
       [&](Text text) { trial.type = parse_enum<DataType>("-d", text == "bfp16" ? "bf16" : text); }},
      {"-o,--op", "OPERATOR", "Reduction operator (sum)",
       [&](Text text) { trial.op = parse_enum<ReduceOp>("-o", text); }},
      {"-r,--root", "RANK", "Root rank (0)",
       [&](Text text) { trial.root = parse_int("-r", text, 0, most_ranks - 1); }},
      {"-c,--check", "LEVEL",
       "0: no check; 1: sample each result and check all of the last; 2: check all (1)",
       [&](Text text) { trial.check = static_cast<Check>(parse_int("-c", text, 0, 2)); }},
      {"--algorithm", "NAME", "Force an algorithm, such as ring", [&](Text text) { trial.algorithm = text; }},
      {"--json", "", "Print one JSON document instead of a table", [&](Text) { trial.json = true; }},
  };
}

int bench(const Trial& trial, const Invocation& invocation) {
  if (trial.operation == nullptr) refuse("OP is required (see --help)");
  const int job_size = read_placement(process_environment, false).size;
  const bool starts_ranks = job_size == 1 && trial.local_ranks > 1;
  validate(trial, starts_ranks ? trial.local_ranks : job_size);
  if (starts_ranks) return run_self(invocation.arguments, trial.local_ranks);
  return measure(trial) ? 0 : 1;
}

}  // namespace

Command bench_command() {
  const auto trial = std::make_shared<Trial>();
  return {
      .name = "bench",
      .summary = "Time a collective over a range of sizes, and check its results",
      .options = options_for(*trial),
      .run = [trial](const Invocation& invocation) { return bench(*trial, invocation); },
      .subcommands = {bench_gateway_command()},
  };
}

}  // namespace troupe::cli
