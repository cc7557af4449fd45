#include "cli/bench/report.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/output.hpp"

namespace troupe::cli {
namespace {

using OrderedJson = nlohmann::ordered_json;

// In GB/s, of 10^9 bytes.
double algorithm_bandwidth(const Row& row) {
  return row.bytes == 0 ? 0 : static_cast<double>(row.bytes) / row.microseconds / 1e3;
}

}  // namespace

Report::Report(const Trial& trial, int ranks) : trial_(trial), ranks_(ranks) {
  if (trial.json) return;
  const Operation& operation = *trial.operation;
  std::string title = fmt::format("# {} on {}", operation.name(),
                                  ranks == 1 ? "1 rank (-p starts more)" : fmt::format("{} ranks", ranks));
  if (operation.source != Source::nobody) title += fmt::format(", {}", name_of(trial.type));
  if (operation.source == Source::reduction) title += fmt::format(" {}", name_of(trial.op));
  if (operation.has_root()) title += fmt::format(", root {}", trial.root);
  if (!trial.algorithm.empty()) title += ", " + trial.algorithm;
  print_line(fmt::format("{}: the slowest rank's median of {} calls", title, trial.rounds));
  print_line(fmt::format("#{:>11} {:>14} {:>13} {:>13}  {:<9}  algorithm", "size (B)", "time (us)",
                         "algbw (GB/s)", "busbw (GB/s)", "check"));
}

void Report::add(const Row& row) {
  if (trial_.json) return rows_.push_back(row);
  print_line(fmt::format("{:>12} {:>14.2f} {:>13.3f} {:>13.3f}  {:<9}  {}", row.bytes, row.microseconds,
                         algorithm_bandwidth(row), bus_bandwidth(row), verdict(row),
                         row.algorithm.empty() ? "-" : row.algorithm));
}

void Report::finish() const {
  if (!trial_.json) return;
  const Operation& operation = *trial_.operation;
  const auto only_if = [](bool applies, const OrderedJson& value) { return applies ? value : OrderedJson(); };
  OrderedJson document{
      {"operation", operation.name()},
      {"ranks", ranks_},
      {"type", only_if(operation.source != Source::nobody, name_of(trial_.type))},
      {"op", only_if(operation.source == Source::reduction, name_of(trial_.op))},
      {"root", only_if(operation.has_root(), trial_.root)},
      {"algorithm", only_if(!trial_.algorithm.empty(), trial_.algorithm)},
      {"iterations", trial_.rounds},
      {"warmup_iterations", trial_.warm_up_rounds},
  };
  for (const Row& row : rows_) {
    document["results"].push_back({{"bytes", row.bytes},
                                   {"time_us", row.microseconds},
                                   {"algbw_gb_s", algorithm_bandwidth(row)},
                                   {"busbw_gb_s", bus_bandwidth(row)},
                                   {"check", verdict(row)},
                                   {"algorithm", only_if(!row.algorithm.empty(), row.algorithm)}});
  }
  print_line(document.dump(2));
}

double Report::bus_bandwidth(const Row& row) const {
  return algorithm_bandwidth(row) * trial_.operation->bus_factor(ranks_);
}

std::string_view Report::verdict(const Row& row) const {
  if (trial_.check == Check::none || trial_.operation->source == Source::nobody) return "unchecked";
  return row.wrong ? "WRONG" : "ok";
}

}  // namespace troupe::cli
