// All 65,536 values of fp16 and bf16, and every tie between two of them.
#include <array>
#include <bit>
#include <cfenv>
#include <numeric>

#include "tests/platform/kernels/support.hpp"

namespace troupe::kernels {
namespace {

TROUPE_ON_EACH_TARGET(Halves);

constexpr std::size_t all = 65536;

std::vector<std::uint16_t> all_values() {
  std::vector<std::uint16_t> values(all);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

template <class Half>
float value_of(std::size_t bits) {
  const auto value = static_cast<double>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
  return std::isnan(value) ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>(value);
}

/// Every value, every tie, the floats on either side of each, and a spread over the whole range of float.
template <class Half>
std::vector<float> floats_to_round() {
  std::vector<float> floats;
  for (std::size_t bits = 0; bits < Half::infinity; ++bits) {
    const float value = value_of<Half>(bits);
    const float gap =
        bits + 1 < Half::infinity ? value_of<Half>(bits + 1) - value : value - value_of<Half>(bits - 1);
    for (const float centre : {value, value + gap / 2}) {
      for (const float near : {std::nextafter(centre, 0.0F), centre, std::nextafter(centre, HUGE_VALF)}) {
        floats.insert(floats.end(), {near, -near});
      }
    }
  }
  for (std::uint32_t i = 0; i < all; ++i) {
    floats.insert(floats.end(), {std::bit_cast<float>(i * 65537), std::bit_cast<float>((i << 16) + 1)});
  }
  floats.insert(floats.end(), {HUGE_VALF, -HUGE_VALF});
  return floats;
}

/// Converts to or from floats by summing a single source, which works because partial results are stored as
/// floats.
Bytes convert(DataType type, const Bytes& input, bool widen) {
  const std::size_t count = input.size() / (widen ? 2 : 4);
  Bytes output(count * (widen ? 4 : 2));
  const Source source{.data = input.data(), .partial = !widen};
  const Sink sink{.data = output.data(), .partial = widen, .streaming = false};
  find_reduction(type, ReduceOp::sum).run({&source, 1}, {&sink, 1}, count, 1);
  return output;
}

template <class Half>
void expect_kernel_conversions(DataType type) {
  ASSERT_EQ(find_reduction(type, ReduceOp::sum).accumulator_bytes, sizeof(float));
  std::vector<float> widened(all);
  std::ranges::transform(all_values(), widened.begin(), value_of<Half>);
  EXPECT_TRUE(same_bits(DataType::fp32, convert(type, bytes_of(all_values()), true), bytes_of(widened)));

  const std::vector<float> floats = floats_to_round<Half>();
  std::vector<std::uint16_t> rounded(floats.size());
  std::ranges::transform(floats, rounded.begin(), Half::encode);
  EXPECT_TRUE(same_bits(type, convert(type, bytes_of(floats), false), bytes_of(rounded)));
}

TEST_P(Halves, Fp16WidensExactlyAndRoundsToNearestEven) {
  expect_kernel_conversions<reference::Fp16>(DataType::fp16);
}
TEST_P(Halves, Bf16WidensExactlyAndRoundsToNearestEven) {
  expect_kernel_conversions<reference::Bf16>(DataType::bf16);
}

TEST_P(Halves, EveryValueMeetsEveryOperator) {
  Random random(3);
  // The average of two neighbours is a tie.
  std::vector<std::uint16_t> neighbours = all_values();
  std::ranges::rotate(neighbours, neighbours.begin() + 1);
  std::vector<std::uint16_t> strangers = all_values();
  std::ranges::shuffle(strangers, random);
  const Bytes values = bytes_of(all_values());
  for (const DataType type : {DataType::fp16, DataType::bf16}) {
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::prod, ReduceOp::min, ReduceOp::max, ReduceOp::avg}) {
      EXPECT_TRUE(matches_reference(type, op, {values, bytes_of(neighbours)}));
      EXPECT_TRUE(matches_reference(type, op, {values, bytes_of(strangers)}));
      EXPECT_TRUE(matches_reference(type, op, {values, bytes_of(strangers), bytes_of(neighbours)}));
    }
  }
}

template <class Public, class Half>
void expect_public_conversions() {
  for (const std::uint16_t bits : all_values()) {
    const auto actual = static_cast<float>(std::bit_cast<Public>(bits));
    const float expected = value_of<Half>(bits);
    ASSERT_TRUE(std::isnan(expected)
                    ? std::isnan(actual)
                    : std::bit_cast<std::uint32_t>(actual) == std::bit_cast<std::uint32_t>(expected))
        << bits;
  }
  for (const float value : floats_to_round<Half>()) {
    std::fesetround(FE_UPWARD);
    const std::uint16_t bits = Public(value).bits;
    std::fesetround(FE_TONEAREST);
    ASSERT_TRUE(std::isnan(value) ? std::isnan(value_of<Half>(bits)) : bits == Half::encode(value)) << value;
  }
}

TEST(PublicHalves, Fp16Converts) {
  expect_public_conversions<fp16, reference::Fp16>();
  EXPECT_EQ(fp16(1.0F).bits, 0x3c00);
  EXPECT_EQ(fp16(65519.0F).bits, 0x7bff);
  EXPECT_EQ(fp16(65520.0F).bits, 0x7c00);
}

TEST(PublicHalves, Bf16Converts) {
  expect_public_conversions<bf16, reference::Bf16>();
  EXPECT_EQ(bf16(1.0F).bits, 0x3f80);
  EXPECT_EQ(static_cast<float>(bf16(263.0F)), 264.0F);
}

}  // namespace
}  // namespace troupe::kernels
