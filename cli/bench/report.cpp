#include "cli/bench/report.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/output.hpp"

namespace troupe::cli {
namespace {

using OrderedJson = nlohmann::ordered_json;

// Returns GB/s, where a GB is 10^9 bytes.
double algorithm_bandwidth(const BenchResult& row) {
  return row.bytes == 0 ? 0 : static_cast<double>(row.bytes) / row.microseconds / 1e3;
}

}  // namespace

BenchReport::BenchReport(const BenchConfig& config, int ranks) : config_(config), ranks_(ranks) {
  if (config.json) return;
  const BenchOperation& operation = *config.operation;
  std::string title = fmt::format("# {} on {}", operation.name(),
                                  ranks == 1 ? "1 rank (-p starts more)" : fmt::format("{} ranks", ranks));
  if (operation.source != DataSource::nobody) title += fmt::format(", {}", name_of(config.type));
  if (operation.reduces()) title += fmt::format(" {}", name_of(config.op));
  if (operation.has_root()) title += fmt::format(", root {}", config.root);
  if (!config.algorithm.empty()) title += ", " + config.algorithm;
  print_line(fmt::format("{}: the slowest rank's median of {} calls", title, config.iterations));
  print_line(fmt::format("#{:>11} {:>14} {:>13} {:>13}  {:<9}  algorithm", "size (B)", "time (us)",
                         "algbw (GB/s)", "busbw (GB/s)", "check"));
}

void BenchReport::add(const BenchResult& row) {
  if (config_.json) return rows_.push_back(row);
  print_line(fmt::format("{:>12} {:>14.2f} {:>13.3f} {:>13.3f}  {:<9}  {}", row.bytes, row.microseconds,
                         algorithm_bandwidth(row), bus_bandwidth(row), check_status(row),
                         row.algorithm.empty() ? "-" : row.algorithm));
}

void BenchReport::finish() const {
  if (!config_.json) return;
  const BenchOperation& operation = *config_.operation;
  const auto only_if = [](bool applies, const OrderedJson& value) { return applies ? value : OrderedJson(); };
  OrderedJson document{
      {"operation", operation.name()},
      {"ranks", ranks_},
      {"type", only_if(operation.source != DataSource::nobody, name_of(config_.type))},
      {"op", only_if(operation.reduces(), name_of(config_.op))},
      {"root", only_if(operation.has_root(), config_.root)},
      {"algorithm", only_if(!config_.algorithm.empty(), config_.algorithm)},
      {"iterations", config_.iterations},
      {"warmup_iterations", config_.warmup_iterations},
  };
  for (const BenchResult& row : rows_) {
    document["results"].push_back({{"bytes", row.bytes},
                                   {"time_us", row.microseconds},
                                   {"algbw_gb_s", algorithm_bandwidth(row)},
                                   {"busbw_gb_s", bus_bandwidth(row)},
                                   {"check", check_status(row)},
                                   {"algorithm", only_if(!row.algorithm.empty(), row.algorithm)}});
  }
  print_line(document.dump(2));
}

double BenchReport::bus_bandwidth(const BenchResult& row) const {
  return algorithm_bandwidth(row) * config_.operation->bus_factor(ranks_);
}

std::string_view BenchReport::check_status(const BenchResult& row) const {
  if (config_.check == CheckLevel::none || config_.operation->source == DataSource::nobody)
    return "unchecked";
  return row.wrong ? "WRONG" : "ok";
}

}  // namespace troupe::cli
