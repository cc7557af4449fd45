// What one `troupe bench` command asks for.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <troupe/types.hpp>

#include "cli/bench/operations.hpp"

namespace troupe::cli {

/// A rising series of sizes in bytes, as the options give it.
struct SizeRange {
  [[nodiscard]] std::size_t first() const;
  [[nodiscard]] std::size_t last() const;
  [[nodiscard]] std::optional<std::size_t> after(std::size_t size) const;

  std::optional<std::size_t> min_bytes;
  std::optional<std::size_t> max_bytes;
  std::optional<std::size_t> step;
  std::optional<double> factor;
};

enum class CheckLevel { none, sampled, complete };

struct BenchConfig {
  const BenchOperation* operation = nullptr;
  int local_ranks = 1;
  SizeRange sizes;
  int iterations = 20;
  int warmup_iterations = 10;
  DataType type = DataType::fp32;
  ReduceOp op = ReduceOp::sum;
  int root = 0;
  CheckLevel check = CheckLevel::sampled;
  std::string algorithm;
  bool json = false;
};

/// Refuses options that do not go together, so that one message appears instead of one from every rank.
void validate(const BenchConfig& config, int ranks);

}  // namespace troupe::cli
