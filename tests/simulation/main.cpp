// Runs a range of seeds: see docs/simulation.md.
#include <malloc.h>

#include <climits>
#include <cstdio>
#include <span>

#include "fsm/channel_table.hpp"
#include "fsm/gateway_tables.hpp"
#include "fsm/rank_table.hpp"
#include "platform/hash/mix.hpp"
#include "tests/simulation/scenarios.hpp"

namespace troupe::sim {
namespace {

constexpr std::string_view usage =
    "usage: simulate [--first SEED] [--seeds COUNT] [--ranks COUNT] [--gateways] [--twice] [--rows] [--log] "
    "[--keep-going] [--no-segment-sync] [--no-journal-sync]";

// A gateway's run costs several times as much as a job's.
constexpr int seeds_per_gateway_run = 4;

struct Options {
  int first = 0;
  int seeds = 1;
  std::optional<int> ranks;
  PlantedBug planted_bug = PlantedBug::nothing;
  bool gateways = false;
  bool twice = false;
  bool rows = false;
  bool log = false;
  bool keep_going = false;
};

Options parse(std::span<char*> words) {
  Options options;
  const std::map<std::string_view, bool*> flags{{"--gateways", &options.gateways},
                                                {"--twice", &options.twice},
                                                {"--rows", &options.rows},
                                                {"--log", &options.log},
                                                {"--keep-going", &options.keep_going}};
  for (std::size_t at = 1; at < words.size(); ++at) {
    const std::string_view word = words[at];
    const auto number = [&](int least, int most) {
      return parse_int(word, ++at < words.size() ? words[at] : "", least, most);
    };
    if (flags.contains(word)) {
      *flags.at(word) = true;
    } else if (word == "--first") {
      options.first = number(0, INT_MAX / 2);
    } else if (word == "--seeds") {
      options.seeds = number(1, INT_MAX / 2);
    } else if (word == "--ranks") {
      options.ranks = number(2, 4096);
    } else if (word == "--no-segment-sync") {
      options.planted_bug = PlantedBug::no_segment_sync;
    } else if (word == "--no-journal-sync") {
      options.planted_bug = PlantedBug::no_journal_sync;
    } else {
      throw Error(ErrorCode::invalid_argument, fmt::format("there is no option {}\n{}", word, usage));
    }
  }
  return options;
}

// The options that change what a seed means.
std::string scenario_flags(const Options& options) {
  std::string flags = options.ranks ? fmt::format(" --ranks {}", *options.ranks) : "";
  if (options.gateways) flags += " --gateways";
  if (options.planted_bug == PlantedBug::no_segment_sync) flags += " --no-segment-sync";
  if (options.planted_bug == PlantedBug::no_journal_sync) flags += " --no-journal-sync";
  return flags;
}

template <class Kind, const auto& table>
class Coverage {
 public:
  explicit Coverage(std::string_view name) : name_(name) {
    fsm::Machine<Kind, table>::row_counts = counts_.data();
  }
  Coverage(const Coverage&) = delete;
  Coverage& operator=(const Coverage&) = delete;
  ~Coverage() { fsm::Machine<Kind, table>::row_counts = nullptr; }

  void print(bool every_row) const {
    fmt::print("{}: {} of {} rows reached\n", name_, table.size() - std::ranges::count(counts_, 0U),
               table.size());
    for (std::size_t at = 0; at < table.size(); ++at) {
      if (every_row)
        fmt::print("{:>14}  {}\n", counts_[at] > 0 ? std::to_string(counts_[at]) : "never",
                   describe(table[at]));
    }
  }

 private:
  std::string_view name_;
  std::array<std::uint64_t, table.size()> counts_{};
};

struct Outcome {
  std::uint64_t digest = 0;
  std::uint64_t events = 0;
  std::optional<std::string> failure;
};

Outcome run_once(int seed, const Options& options) {
  Simulator simulator(seed, options.log);
  const std::uint64_t missing_before = fsm::missing_transitions();
  try {
    if (options.gateways || (seed % seeds_per_gateway_run == 2 && !options.ranks)) {
      simulate_gateways(simulator, options.planted_bug);
    } else {
      simulate_job(simulator, options.ranks);
    }
  } catch (const std::exception& error) {
    return {simulator.digest(), simulator.events(), fmt::format("an exception escaped: {}", error.what())};
  }
  Outcome outcome{simulator.digest(), simulator.events(), simulator.failure()};
  if (!outcome.failure && fsm::missing_transitions() != missing_before)
    outcome.failure = "an actor met an event that its table has no row for";
  return outcome;
}

int run(const Options& options, const char* program) {
  // Each seed would give its heap back to the kernel, and the next fault it in again.
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  set_log_level(options.log ? LogLevel::trace : LogLevel::off);
  const std::tuple<Coverage<fsm::Rank, fsm::rank_table>, Coverage<fsm::Channel, fsm::channel_table>,
                   Coverage<fsm::Gateway, fsm::gateway_table>, Coverage<fsm::Source, fsm::source_table>,
                   Coverage<fsm::Destination, fsm::destination_table>,
                   Coverage<fsm::Checkpointer, fsm::checkpointer_table>,
                   Coverage<fsm::StreamEnd, fsm::stream_end_table>>
      tables("rank", "channel", "gateway", "source", "destination", "checkpointer", "stream end");
  Outcome total;
  int failures = 0;
  for (int seed = options.first; seed < options.first + options.seeds; ++seed) {
    Outcome outcome = run_once(seed, options);
    if (options.twice && !outcome.failure && run_once(seed, options).digest != outcome.digest)
      outcome.failure = "a second run went differently";
    total.digest = hash_combine(total.digest, outcome.digest);
    total.events += outcome.events;
    if (!outcome.failure) continue;
    ++failures;
    fmt::print("seed {0} fails: {1}\n  replay it with: {2} --first {0} --log{3}\n", seed, *outcome.failure,
               program, scenario_flags(options));
    std::fflush(stdout);
    if (!options.keep_going) return 1;
  }
  fmt::print("{} of {} seeds passed, with {} events and digest {:016x}\n", options.seeds - failures,
             options.seeds, total.events, total.digest);
  std::apply([&](const auto&... table) { (table.print(options.rows), ...); }, tables);
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace troupe::sim

int main(int count, char** words) {
  try {
    return troupe::sim::run(troupe::sim::parse({words, static_cast<std::size_t>(count)}), words[0]);
  } catch (const troupe::Error& error) {
    fmt::print(stderr, "simulate: {}\n", error.what());
    return 2;
  }
}
