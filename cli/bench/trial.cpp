#include "cli/bench/trial.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "algorithms/recipe.hpp"
#include "cli/values.hpp"

namespace troupe::cli {
namespace {

constexpr std::size_t default_size = 64U << 20;
constexpr std::size_t default_steps = 10;

bool applies_to(ReduceOp op, DataType type) {
  const bool bitwise = op == ReduceOp::bit_and || op == ReduceOp::bit_or || op == ReduceOp::bit_xor;
  return bitwise ? type < DataType::fp16 : type != DataType::byte;
}

}  // namespace

std::size_t Sizes::first() const { return least.value_or(std::min(default_size, last())); }

std::size_t Sizes::last() const { return most.value_or(std::max(default_size, least.value_or(0))); }

std::optional<std::size_t> Sizes::after(std::size_t size) const {
  std::size_t next = size + step.value_or((last() - first()) / default_steps);
  if (factor) {
    const double scaled = static_cast<double>(size) * *factor;
    if (scaled > static_cast<double>(last())) return std::nullopt;
    next = static_cast<std::size_t>(scaled);
  }
  next = std::max(next, size + 1);
  return next <= last() ? std::optional(next) : std::nullopt;
}

void validate(const Trial& trial, int ranks) {
  const Sizes& sizes = trial.sizes;
  if (sizes.first() > sizes.last()) {
    refuse(fmt::format("-b ({} bytes) is larger than -e ({} bytes)", sizes.first(), sizes.last()));
  }
  if (sizes.step && sizes.factor) refuse("-i and -f both set the step between sizes; give one of them");
  if (sizes.step == 0U) refuse("-i must be at least one byte");
  if (trial.root >= ranks) refuse(fmt::format("-r is {}, but the last rank is {}", trial.root, ranks - 1));
  if (trial.operation->source == Source::reduction && !applies_to(trial.op, trial.type)) {
    refuse(fmt::format("-o {} does not apply to -d {}", name_of(trial.op), name_of(trial.type)));
  }
  if (trial.algorithm.empty()) return;
  if (trial.operation->collective == Collective::send) refuse("send_recv has no --algorithm to choose");
  find_recipe(trial.algorithm, pattern_of(trial.operation->collective), false);
}

}  // namespace troupe::cli
