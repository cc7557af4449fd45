#include "cli/bench/config.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "algorithms/algorithm_spec.hpp"
#include "cli/values.hpp"
#include "platform/kernels/kernels.hpp"

namespace troupe::cli {
namespace {

constexpr std::size_t default_size = 64U << 20;
constexpr std::size_t default_steps = 10;

void validate_operator(const BenchConfig& config) {
  if (config.op == ReduceOp::min_loc || config.op == ReduceOp::max_loc) {
    usage_error(fmt::format("-o {} needs values with an index, and bench has only plain numbers",
                            name_of(config.op)));
  }
  if (!kernels::applies(config.op, config.type))
    usage_error(fmt::format("-o {} does not apply to -d {}", name_of(config.op), name_of(config.type)));
  if (config.op == ReduceOp::avg && config.operation->source == DataSource::prefix)
    usage_error("-o avg does not apply to a scan");
}

}  // namespace

std::size_t SizeRange::first() const { return min_bytes.value_or(std::min(default_size, limit())); }

std::size_t SizeRange::limit() const {
  return max_bytes.value_or(std::max(default_size, min_bytes.value_or(0)));
}

std::optional<std::size_t> SizeRange::after(std::size_t size) const {
  std::size_t next = size + step.value_or((limit() - first()) / default_steps);
  if (factor) {
    const double scaled = static_cast<double>(size) * *factor;
    if (scaled > static_cast<double>(limit())) return std::nullopt;
    next = static_cast<std::size_t>(scaled);
  }
  next = std::max(next, size + 1);
  return next <= limit() ? std::optional(next) : std::nullopt;
}

void validate(const BenchConfig& config, int ranks) {
  const SizeRange& sizes = config.sizes;
  if (sizes.first() > sizes.limit()) {
    usage_error(fmt::format("-b ({} bytes) is larger than -e ({} bytes)", sizes.first(), sizes.limit()));
  }
  if (sizes.step && sizes.factor) usage_error("-i and -f both set the step between sizes; give one of them");
  if (sizes.step == 0U) usage_error("-i must be at least one byte");
  if (config.root >= ranks)
    usage_error(fmt::format("-r is {}, but the last rank is {}", config.root, ranks - 1));
  if (config.operation->reduces()) validate_operator(config);
  if (config.algorithm.empty()) return;
  if (config.operation->collective == CallKind::send) usage_error("send_recv has no --algorithm to choose");
  find_algorithm_spec(config.algorithm, pattern_of(config.operation->collective), false);
}

}  // namespace troupe::cli
