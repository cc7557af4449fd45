// What one `troupe bench` command asks for.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <troupe/types.hpp>

#include "cli/bench/operations.hpp"

namespace troupe::cli {

/// A rising series of sizes in bytes, as the options give it.
struct Sizes {
  [[nodiscard]] std::size_t first() const;
  [[nodiscard]] std::size_t last() const;
  [[nodiscard]] std::optional<std::size_t> after(std::size_t size) const;

  std::optional<std::size_t> least;
  std::optional<std::size_t> most;
  std::optional<std::size_t> step;
  std::optional<double> factor;
};

enum class Check { none, sampled, complete };

struct Trial {
  const Operation* operation = nullptr;
  int local_ranks = 1;
  Sizes sizes;
  int rounds = 20;
  int warm_up_rounds = 10;
  DataType type = DataType::fp32;
  ReduceOp op = ReduceOp::sum;
  int root = 0;
  Check check = Check::sampled;
  std::string algorithm;
  bool json = false;
};

/// Refuses options that do not go together, so that one message appears instead of one from every rank.
void validate(const Trial& trial, int ranks);

}  // namespace troupe::cli
