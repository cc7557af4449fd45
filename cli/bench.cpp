// `troupe bench`: its options, and the choice between starting ranks and running as one of them.
#include <memory>

#include "cli/bench/config.hpp"
#include "cli/bench/measure.hpp"
#include "cli/command.hpp"
#include "cli/job/job.hpp"
#include "cli/values.hpp"
#include "platform/settings/launcher.hpp"
#include "platform/text/choice.hpp"

namespace troupe::cli {
namespace {

constexpr int max_iterations = 100'000'000;

std::vector<Option> options_for(BenchConfig& config) {
  using Text = const std::string&;
  return {
      {"OP", "NAME", "A collective such as all_reduce, or send_recv",
       [&](Text text) { config.operation = &find_operation(text); }},
      {"-p,--ranks,--npus", "N", "Ranks to start on this host; ignored inside a job",
       [&](Text text) { config.local_ranks = parse_int("-p", text, 1, max_local_ranks); }},
      {"-b,--minbytes", "SIZE", "First size of the call's largest buffer (64M)",
       [&](Text text) { config.sizes.min_bytes = parse_size("-b", text); }},
      {"-e,--maxbytes", "SIZE", "Last size (64M)",
       [&](Text text) { config.sizes.max_bytes = parse_size("-e", text); }},
      {"-i,--stepbytes", "SIZE", "Add this to get the next size (a tenth of the range)",
       [&](Text text) { config.sizes.step = parse_size("-i", text); }},
      {"-f,--stepfactor", "FACTOR", "Multiply by this instead",
       [&](Text text) { config.sizes.factor = parse_above("-f", text, 1); }},
      {"-n,--iters", "N", "Timed calls at each size (20)",
       [&](Text text) { config.iterations = parse_int("-n", text, 1, max_iterations); }},
      {"-w,--warmup_iters", "N", "Untimed calls before those (10)",
       [&](Text text) { config.warmup_iterations = parse_int("-w", text, 0, max_iterations); }},
      {"-d,--datatype", "TYPE", "Element type (fp32)",
       [&](Text text) { config.type = parse_enum<DataType>("-d", text == "bfp16" ? "bf16" : text); }},
      {"-o,--op", "OPERATOR", "Reduction operator (sum)",
       [&](Text text) { config.op = parse_enum<ReduceOp>("-o", text); }},
      {"-r,--root", "RANK", "Root rank (0)",
       [&](Text text) { config.root = parse_int("-r", text, 0, max_ranks - 1); }},
      {"-c,--check", "LEVEL",
       "0: no check; 1: sample each result and check all of the last; 2: check all (1)",
       [&](Text text) { config.check = static_cast<CheckLevel>(parse_int("-c", text, 0, 2)); }},
      {"--algorithm", "NAME", "Force an algorithm, such as ring",
       [&](Text text) { config.algorithm = text; }},
      {"--json", "", "Print one JSON document instead of a table", [&](Text) { config.json = true; }},
  };
}

int bench(const BenchConfig& config, const Invocation& invocation) {
  if (config.operation == nullptr) usage_error("OP is required (see --help)");
  const int job_size = read_placement(process_environment, false).size;
  const bool starts_ranks = job_size == 1 && config.local_ranks > 1;
  validate(config, starts_ranks ? config.local_ranks : job_size);
  if (starts_ranks) return run_self(invocation.arguments, config.local_ranks);
  return measure(config) ? 0 : 1;
}

}  // namespace

Command bench_command() {
  const auto config = std::make_shared<BenchConfig>();
  return {
      .name = "bench",
      .summary = "Time a collective over a range of sizes, and check its results",
      .options = options_for(*config),
      .run = [config](const Invocation& invocation) { return bench(*config, invocation); },
      .subcommands = {bench_gateway_command()},
  };
}

}  // namespace troupe::cli
