#include "cli/bench/data_pattern.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "messages/hash.hpp"

namespace troupe::cli {
namespace {

// The cycle's length in elements. It is a prime, so that data which is misplaced by a whole chunk or by a
// rank's part does not happen to look right.
constexpr std::size_t period = 4093;

// Returns a pseudo-random number from 0 to 49.
std::int64_t noise(std::int64_t stream, std::size_t index) {
  return static_cast<std::int64_t>(hash_combine(stream, index) % 50);
}

bool is_logical(ReduceOp op) { return op >= ReduceOp::logical_and && op <= ReduceOp::logical_xor; }

// Returns a number from 0 to 127, which every element type can hold exactly.
std::int64_t input_value(ReduceOp op, int rank, int ranks, std::size_t index) {
  // At most four ranks contribute a factor other than 1, which keeps the product small.
  if (op == ReduceOp::prod) return (rank + index) % ranks < 4 ? 2 + noise(rank, index) % 2 : 1;
  if (is_logical(op)) {
    // Few ranks differ from the rest, or else a large job's result would be the same at every index.
    const bool differs = hash_combine(rank, index) % (ranks + 1) == 0;
    return differs == (op == ReduceOp::logical_and) ? 0 : 1 + noise(rank, index);
  }
  if (op != ReduceOp::avg) return 2 * noise(rank, index) + noise(rank + ranks, index) % 2;
  // For an average, two neighbouring ranks deviate from the mean by opposite amounts, so that the mean is a
  // whole number. A last rank with no partner contributes the mean itself.
  const std::int64_t mean = 50 + noise(ranks, index) / 2;
  if ((rank ^ 1) >= ranks) return mean;
  return mean + (rank % 2 == 0 ? 1 : -1) * noise(rank / 2, index);
}

std::int64_t combine(ReduceOp op, std::int64_t left, std::int64_t right) {
  switch (op) {
    case ReduceOp::sum:
    case ReduceOp::avg: break;
    case ReduceOp::prod: return left * right;
    case ReduceOp::min: return std::min(left, right);
    case ReduceOp::max: return std::max(left, right);
    case ReduceOp::bit_and: return left & right;
    case ReduceOp::bit_or: return left | right;
    case ReduceOp::bit_xor: return left ^ right;
    case ReduceOp::logical_and: return left != 0 && right != 0 ? 1 : 0;
    case ReduceOp::logical_or: return left != 0 || right != 0 ? 1 : 0;
    case ReduceOp::logical_xor: return (left != 0) != (right != 0) ? 1 : 0;
    default: break;
  }
  return left + right;
}

// Converts `value` to `type`, and appends its bytes. A sum that is too large for the type wraps around or is
// rounded once, as it is in Troupe's own reductions.
void append(std::vector<std::byte>& bytes, DataType type, std::int64_t value) {
  const auto put = [&](const auto element) {
    const auto raw = std::as_bytes(std::span(&element, 1));
    for (const std::byte byte : raw) bytes.push_back(byte);
  };
  if (type == DataType::fp16) return put(fp16(static_cast<float>(value)));
  if (type == DataType::bf16) return put(bf16(static_cast<float>(value)));
  if (type == DataType::fp32) return put(static_cast<float>(value));
  if (type == DataType::fp64) return put(static_cast<double>(value));
  switch (size_of(type)) {
    case 1: return put(static_cast<std::uint8_t>(value));
    case 2: return put(static_cast<std::uint16_t>(value));
    case 4: return put(static_cast<std::uint32_t>(value));
    default: return put(value);
  }
}

}  // namespace

DataPattern DataPattern::input(DataType type, ReduceOp op, int rank, int ranks) {
  DataPattern pattern(type);
  for (std::size_t index = 0; index < period; ++index) {
    append(pattern.cycle_, type, input_value(op, rank, ranks, index));
  }
  return pattern;
}

DataPattern DataPattern::reduction(DataType type, ReduceOp op, int contributors, int ranks) {
  DataPattern pattern(type);
  for (std::size_t index = 0; index < period; ++index) {
    std::int64_t result = input_value(op, 0, ranks, index);
    for (int rank = 1; rank < contributors; ++rank)
      result = combine(op, result, input_value(op, rank, ranks, index));
    if (is_logical(op)) result = result != 0 ? 1 : 0;
    append(pattern.cycle_, type, op == ReduceOp::avg ? result / ranks : result);
  }
  return pattern;
}

void DataPattern::fill(std::span<std::byte> buffer, std::size_t start) const {
  for (std::size_t at = start % period * element_bytes_; !buffer.empty(); at = 0) {
    const std::size_t bytes = std::min(buffer.size(), cycle_.size() - at);
    std::memcpy(buffer.data(), &cycle_[at], bytes);
    buffer = buffer.subspan(bytes);
  }
}

std::optional<std::size_t> DataPattern::first_difference(std::span<const std::byte> buffer, std::size_t start,
                                                         std::size_t stride) const {
  const std::size_t count = buffer.size() / element_bytes_;
  for (std::size_t index = 0; index < count;) {
    const std::size_t phase = (start + index) % period;
    const std::size_t run = stride == 1 ? std::min(count - index, period - phase) : 1;
    const std::byte* actual = &buffer[index * element_bytes_];
    const std::byte* wanted = &cycle_[phase * element_bytes_];
    if (std::memcmp(actual, wanted, run * element_bytes_) != 0) {
      return index +
             (std::mismatch(actual, actual + run * element_bytes_, wanted).first - actual) / element_bytes_;
    }
    index += std::max(run, stride);
  }
  return std::nullopt;
}

}  // namespace troupe::cli
