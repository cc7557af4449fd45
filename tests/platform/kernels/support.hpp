// Helpers for the tests of the reduction and copy kernels: a fixture, buffers that detect overruns, and
// comparisons.
#pragma once

#include "platform/kernels/targets.hpp"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "platform/kernels/kernels.hpp"
#include "tests/support/reference.hpp"

namespace troupe::kernels {

using reference::Bytes;
using Random = std::mt19937_64;

/// Runs a test once for each SIMD instruction set (a Highway "target") that this build and this processor
/// support. Declare a suite with `TROUPE_ON_EACH_TARGET`.
class OnEachTarget : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define TROUPE_ON_EACH_TARGET(Suite)                                                               \
  using Suite = OnEachTarget;                                                                      \
  INSTANTIATE_TEST_SUITE_P(Kernels, Suite, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
                           [](const auto& target) { return hwy::TargetName(target.param); })
// NOLINTEND(bugprone-macro-parentheses)

/// A buffer that starts `skew` bytes after a cache line boundary, with guard bytes on both sides to detect a
/// write out of bounds.
class GuardedBuffer {
 public:
  GuardedBuffer(std::size_t size, std::size_t skew) : storage_(size + 4 * line, guard), size_(size) {
    start_ = line + (skew - reinterpret_cast<std::uintptr_t>(storage_.data())) % line;
  }
  GuardedBuffer(const Bytes& contents, std::size_t skew) : GuardedBuffer(contents.size(), skew) {
    std::ranges::copy(contents, data());
  }

  std::byte* data() { return &storage_[start_]; }
  [[nodiscard]] Bytes contents() const { return {&storage_[start_], &storage_[start_ + size_]}; }
  [[nodiscard]] bool guards_intact() const {
    const auto is_guard = [](std::byte value) { return value == guard; };
    return std::ranges::all_of(std::span(storage_).first(start_), is_guard) &&
           std::ranges::all_of(std::span(storage_).subspan(start_ + size_), is_guard);
  }

 private:
  static constexpr std::size_t line = 64;
  static constexpr std::byte guard{0xa5};

  Bytes storage_;
  std::size_t size_;
  std::size_t start_;
};

template <class T>
Bytes bytes_of(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

inline Bytes random_bytes(Random& random, std::size_t size) {
  Bytes bytes(size);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
  return bytes;
}

/// Reduces the inputs with one call of the library's kernel, and returns the result. Each input stands for
/// one rank's buffer. `partial` is false because the data is of `type` itself, not a wider running total, and
/// `streaming` is false to use ordinary stores.
inline Bytes reduce(DataType type, ReduceOp op, const std::vector<Bytes>& inputs) {
  std::vector<Source> sources;
  sources.reserve(inputs.size());
  for (const Bytes& input : inputs) {
    sources.push_back({.data = input.data(), .partial = false});
  }
  Bytes result(inputs[0].size());
  const Sink sink{.data = result.data(), .partial = false, .streaming = false};
  find_reduction(type, op).run(sources, {&sink, 1}, result.size() / size_of(type),
                               static_cast<int>(inputs.size()));
  return result;
}

/// Compares two buffers. A failure names the first element that differs, instead of printing both buffers.
inline testing::AssertionResult same_bits(DataType type, const Bytes& actual, const Bytes& expected) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " bytes instead of " << expected.size();
  }
  if (actual == expected) {
    return testing::AssertionSuccess();
  }
  const std::size_t size = size_of(type);
  const std::size_t index = (std::ranges::mismatch(actual, expected).in1 - actual.begin()) / size;
  std::uint64_t got = 0;
  std::uint64_t wanted = 0;
  std::memcpy(&got, &actual[index * size], size);
  std::memcpy(&wanted, &expected[index * size], size);
  return testing::AssertionFailure(testing::Message() << "type " << static_cast<int>(type) << ", element "
                                                      << index << " of " << actual.size() / size << std::hex
                                                      << ": 0x" << got << " instead of 0x" << wanted);
}

/// Succeeds if the kernel gives the same bits as the scalar implementation in tests/support/reference.hpp.
inline testing::AssertionResult matches_reference(DataType type, ReduceOp op,
                                                  const std::vector<Bytes>& inputs) {
  return same_bits(type, reduce(type, op, inputs), reference::fold(type, op, inputs))
         << ", operator " << static_cast<int>(op);
}

}  // namespace troupe::kernels
