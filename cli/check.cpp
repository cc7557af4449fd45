// `troupe check`: tests the links between each pair of a job's hosts (see check/).
#include <fmt/core.h>

#include <memory>

#include "cli/check/report.hpp"
#include "cli/check/rounds.hpp"
#include "cli/command.hpp"
#include "cli/descriptor_limit.hpp"
#include "cli/output.hpp"
#include "cli/values.hpp"
#include "platform/settings/settings.hpp"
#include "platform/text/quantity.hpp"

namespace troupe::cli {
namespace {

struct CheckRequest {
  TestLimits limits;
  double min_bandwidth = 0;
  bool json = false;
};

// `never` is refused, since one broken pair would then keep the check from ending.
Seconds parse_test_time(std::string_view option, const std::string& text) {
  const Seconds time = parse_seconds(option, text);
  if (time > std::chrono::hours(1)) usage_error(fmt::format("{} may be at most an hour", option));
  return time;
}

double parse_min_bandwidth(const std::string& text) {
  const std::optional<double> rate = parse_quantity(text, Unit::rate);
  if (!rate) usage_error(fmt::format("--min-bandwidth takes {}, not \"{}\"", example_of(Unit::rate), text));
  return *rate;
}

int check(const CheckRequest& request) {
  // Each host ends up with sockets to every other.
  raise_descriptor_limit();
  const std::optional<CheckResults> results = run_rounds(request.limits);
  if (!results) return 0;
  const CheckVerdicts verdicts = judge(*results, request.min_bandwidth);
  print_line(request.json ? as_json(*results, verdicts) : as_table(*results, verdicts));
  return verdicts.passed ? 0 : 1;
}

}  // namespace

Command check_command() {
  const auto request = std::make_shared<CheckRequest>();
  using Text = const std::string&;
  return {
      .name = "check",
      .summary = "Test the links between each pair of a job's hosts, and name the slow or broken ones",
      .options =
          {
              {"--duration", "SECONDS", "How long to measure each direction of a pair (0.5)",
               [request](Text text) { request->limits.duration = parse_test_time("--duration", text); }},
              {"--timeout", "SECONDS", "How long a pair may stall before it counts as broken (5)",
               [request](Text text) { request->limits.timeout = parse_test_time("--timeout", text); }},
              {"--min-bandwidth", "RATE", "Fail if a pair is slower than this, as in 80Gbit",
               [request](Text text) { request->min_bandwidth = parse_min_bandwidth(text); }},
              {"--json", "", "Print one JSON document instead of a table",
               [request](Text) { request->json = true; }},
          },
      .run = [request](const Invocation&) { return check(*request); },
      .footer =
          "Start it on every host with the job's launcher, as in: srun --ntasks-per-node 1 troupe check",
  };
}

}  // namespace troupe::cli
