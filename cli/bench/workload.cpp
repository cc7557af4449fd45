#include "cli/bench/workload.hpp"

#include <algorithm>
#include <span>

namespace troupe::cli {
namespace {

constexpr std::size_t samples_per_part = 16;

std::span<std::byte> bytes_of(View view) { return {static_cast<std::byte*>(view.data()), view.bytes()}; }

std::vector<DataPattern> expected_parts(const BenchConfig& config, int rank, int ranks) {
  const auto input_of = [&](int source) { return DataPattern::input(config.type, config.op, source, ranks); };
  std::vector<DataPattern> parts;
  if (config.operation->only_root_receives() && rank != config.root) return parts;
  switch (config.operation->source) {
    case DataSource::nobody: break;
    case DataSource::root: parts.push_back(input_of(config.root)); break;
    case DataSource::reduction:
      parts.push_back(DataPattern::reduction(config.type, config.op, ranks, ranks));
      break;
    case DataSource::prefix:
      if (const int contributors = config.operation->collective == CallKind::scan ? rank + 1 : rank)
        parts.push_back(DataPattern::reduction(config.type, config.op, contributors, ranks));
      break;
    case DataSource::previous_rank: parts.push_back(input_of((rank + ranks - 1) % ranks)); break;
    case DataSource::each_rank:
      for (int source = 0; source < ranks; ++source) parts.push_back(input_of(source));
      break;
  }
  return parts;
}

}  // namespace

std::size_t count_for(const BenchConfig& config, int ranks, std::size_t bytes) {
  if (bytes == 0 || config.operation->source == DataSource::nobody) return 0;
  const std::size_t parts = config.operation->has_parts() ? ranks : 1;
  return std::max<std::size_t>(bytes / size_of(config.type) / parts, 1) * parts;
}

Workload::Workload(const BenchConfig& config, int rank, int ranks, std::size_t count)
    : input_(DataPattern::input(config.type, config.op, rank, ranks)),
      expected_(expected_parts(config, rank, ranks)),
      arguments_{.in = {},
                 .out = {},
                 .op = config.op,
                 .root = config.root,
                 .parts = std::vector<std::size_t>(ranks, count / ranks),
                 .options = {.algorithm = config.algorithm}} {
  const BenchOperation& operation = *config.operation;
  const std::size_t portion = operation.has_parts() ? count / ranks : count;
  if (operation.portion == Portion::own_part) offset_ = rank * portion;

  const auto allocate = [&](Mapping& memory, std::size_t elements) {
    memory = map_private(elements * size_of(config.type));
    return View(memory.get(), elements, config.type);
  };
  arguments_.in = allocate(in_memory_, operation.portion == Portion::own_part ? count : portion);
  arguments_.out = operation.collective == CallKind::broadcast
                       ? arguments_.in
                       : allocate(out_memory_, operation.source == DataSource::each_rank ? count : portion);
}

void Workload::fill(int round) { input_.fill(bytes_of(arguments_.in), round); }

std::optional<std::size_t> Workload::first_error(int round, bool check_all) const {
  const View out = arguments_.out;
  for (std::size_t part = 0; part < expected_.size(); ++part) {
    const std::size_t count = out.count() / expected_.size();
    const std::size_t bytes = count * size_of(out.type());
    const auto wrong =
        expected_[part].first_difference(bytes_of(out).subspan(part * bytes, bytes), offset_ + round,
                                         check_all ? 1 : count / samples_per_part + 1);
    if (wrong) return part * count + *wrong;
  }
  return std::nullopt;
}

}  // namespace troupe::cli
