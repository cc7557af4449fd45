// The documented guarantees about arithmetic, with the expected values written out.
#include <array>
#include <bit>
#include <cfenv>
#include <cfloat>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "tests/platform/kernels/support.hpp"

namespace troupe::kernels {
namespace {

TROUPE_ON_EACH_TARGET(Numbers);

/// This length exercises the unrolled loop, the single vectors and the tail on every instruction set.
constexpr std::size_t count = 256 + 64 + 32 + 16 + 8 + 4 + 3;
constexpr std::array float_types{DataType::fp16, DataType::bf16, DataType::fp32, DataType::fp64};
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr double bf16_max = 0x1.fep127;

template <class Value>
Bytes filled(DataType type, Value value) {
  return reference::with_type(
      type, [&]<class T>(T) { return bytes_of(std::vector(count, static_cast<T>(value))); });
}

template <class Value>
testing::AssertionResult gives(DataType type, ReduceOp op, const std::vector<Value>& values, Value expected) {
  std::vector<Bytes> inputs(values.size());
  std::ranges::transform(values, inputs.begin(), [&](Value value) { return filled(type, value); });
  return same_bits(type, reduce(type, op, inputs), filled(type, expected))
         << " for " << testing::PrintToString(values);
}

testing::AssertionResult float_gives(DataType type, ReduceOp op, const std::vector<double>& values,
                                     double expected) {
  return gives(type, op, values, expected);
}

/// The average of `ranks` copies of the input, reached by doubling a partial total.
Bytes average_of_copies(DataType type, const Bytes& input, int ranks) {
  const Reduction average = find_reduction(type, ReduceOp::avg);
  Bytes partial(count * average.accumulator_bytes);
  const Source one{.data = input.data(), .partial = false};
  const Source total{.data = partial.data(), .partial = true};
  const std::array carry{Sink{.data = partial.data(), .partial = true, .streaming = false}};
  average.run(std::array{one}, carry, count, ranks);
  for (auto bit = std::bit_floor(static_cast<unsigned>(ranks)) / 2; bit != 0; bit /= 2) {
    const std::array sources{total, total, one};
    average.run(std::span(sources).first((ranks & bit) != 0 ? 3 : 2), carry, count, ranks);
  }
  Bytes result(input.size());
  average.run(std::array{total},
              std::array{Sink{.data = result.data(), .partial = false, .streaming = false}}, count, ranks);
  return result;
}

std::vector<std::pair<DataType, Bytes>> extreme_inputs() {
  std::vector<std::pair<DataType, Bytes>> inputs;
  const auto add_floats = [&](DataType type, std::initializer_list<double> values) {
    for (const double value : values) {
      inputs.emplace_back(type, filled(type, value));
      inputs.emplace_back(type, filled(type, -value));
    }
  };
  add_floats(DataType::fp16, {60000, 65504, 0x1p-24, 0, infinity});
  add_floats(DataType::bf16, {bf16_max, 0x1p-133, 0, infinity});
  add_floats(DataType::fp32, {FLT_MAX, FLT_TRUE_MIN, 0.1, 0, infinity});
  add_floats(DataType::fp64, {DBL_MAX, DBL_TRUE_MIN, DBL_MIN, 0x1.23456789abcdfp-1000, 0.1, 0, infinity});
  for (int number = static_cast<int>(DataType::int8); number <= static_cast<int>(DataType::uint64);
       ++number) {
    const auto type = static_cast<DataType>(number);
    reference::with_type(type, [&]<class T>(T) {
      inputs.emplace_back(type, bytes_of(std::vector(count, std::numeric_limits<T>::min())));
      inputs.emplace_back(type, bytes_of(std::vector(count, std::numeric_limits<T>::max())));
    });
  }
  return inputs;
}

TEST_P(Numbers, HalvesAccumulateInFloat) {
  EXPECT_TRUE(float_gives(DataType::bf16, ReduceOp::sum, {256, 1, 1, 1, 1, 1, 1, 1}, 264));
  EXPECT_TRUE(float_gives(DataType::fp16, ReduceOp::sum, {2048, 1, 1, 1}, 2052));
  EXPECT_TRUE(float_gives(DataType::fp16, ReduceOp::sum, {60000, 60000, -60000}, 60000));
  EXPECT_TRUE(float_gives(DataType::fp16, ReduceOp::prod, {1024, 1024, 0x1p-10}, 1024));
}

TEST_P(Numbers, TheFoldRunsFromTheLeft) {
  EXPECT_TRUE(float_gives(DataType::fp32, ReduceOp::sum, {1e30, 1, -1e30, 1}, 1));
  EXPECT_TRUE(float_gives(DataType::fp64, ReduceOp::sum, {1, 1, 1e30, -1e30}, 0));
}

TEST_P(Numbers, AValueOnEveryRankAveragesToItself) {
  for (const auto& [type, input] : extreme_inputs()) {
    for (const int ranks : {1, 2, 3, 7, 49, 1000, 65537, (1 << 20) - 1, 1 << 20}) {
      ASSERT_TRUE(same_bits(type, average_of_copies(type, input, ranks), input)) << ranks << " ranks";
    }
  }
}

TEST_P(Numbers, AValueAveragesToItselfAlongALongFold) {
  constexpr int ranks = 100'003;
  for (const auto& [type, input] : extreme_inputs()) {
    const std::vector<Source> sources(ranks, {.data = input.data(), .partial = false});
    Bytes result(size_of(type));
    const Sink sink{.data = result.data(), .partial = false, .streaming = false};
    find_reduction(type, ReduceOp::avg).run(sources, {&sink, 1}, 1, ranks);
    EXPECT_TRUE(same_bits(type, result, Bytes(input.data(), input.data() + result.size())));
  }
}

TEST_P(Numbers, AveragesKeepTinyValues) {
  const std::array tiniest{0x1p-24, 0x1p-133, 0x1p-149, 0x1p-1074};
  for (std::size_t i = 0; i < float_types.size(); ++i) {
    const double tiny = tiniest[i];
    EXPECT_TRUE(float_gives(float_types[i], ReduceOp::avg, {tiny, 2 * tiny, 6 * tiny}, 3 * tiny));
    EXPECT_TRUE(float_gives(float_types[i], ReduceOp::avg, {tiny, 2 * tiny}, 2 * tiny));
    EXPECT_TRUE(float_gives(float_types[i], ReduceOp::avg, {2 * tiny, 3 * tiny}, 2 * tiny));
    EXPECT_TRUE(float_gives(float_types[i], ReduceOp::avg, {-tiny, 0, 0}, -0.0));
  }
  EXPECT_TRUE(float_gives(DataType::fp64, ReduceOp::avg,
                          {DBL_MAX, DBL_MAX, -DBL_MAX, -DBL_MAX, 5 * DBL_TRUE_MIN}, DBL_TRUE_MIN));
}

TEST_P(Numbers, AveragesRoundOnce) {
  // Each is just above a tie, and would land on it if it were rounded to float on the way.
  EXPECT_TRUE(float_gives(DataType::fp16, ReduceOp::avg, {4096, 2, 0x1p-24, 0}, 1025));
  EXPECT_TRUE(float_gives(DataType::bf16, ReduceOp::avg, {512, 2, 0x1p-30, 0}, 129));
}

TEST_P(Numbers, DoubleAveragesMatchQuadPrecisionInEveryBinade) {
  Random random(5);
  for (int exponent = -1074; exponent <= 1023; ++exponent) {
    std::vector<Bytes> inputs(2 + random() % 6);
    for (Bytes& input : inputs) {
      std::vector<double> values(8);
      std::ranges::generate(
          values, [&] { return std::ldexp(std::uniform_real_distribution(-2.0, 2.0)(random), exponent); });
      input = bytes_of(values);
    }
    ASSERT_TRUE(matches_reference(DataType::fp64, ReduceOp::avg, inputs)) << "exponent " << exponent;
  }
}

TEST_P(Numbers, IntegerAveragesTruncateTowardZero) {
  for (const DataType type : {DataType::int8, DataType::int16, DataType::int32, DataType::int64}) {
    EXPECT_TRUE(gives(type, ReduceOp::avg, {-3, -4}, -3));
    EXPECT_TRUE(gives(type, ReduceOp::avg, {-1, -1, 0}, 0));
    EXPECT_TRUE(gives(type, ReduceOp::avg, {127, 127, 126}, 126));
  }
  EXPECT_TRUE(gives<std::int64_t>(DataType::int64, ReduceOp::avg, {INT64_MIN, INT64_MIN + 1}, INT64_MIN + 1));
  EXPECT_TRUE(gives<std::uint32_t>(DataType::uint32, ReduceOp::avg, {3, 4}, 3));
}

TEST_P(Numbers, IntegersWrap) {
  EXPECT_TRUE(gives(DataType::int32, ReduceOp::sum, {INT32_MAX, 1}, INT32_MIN));
  EXPECT_TRUE(gives(DataType::int8, ReduceOp::prod, {-128, -1}, -128));
  EXPECT_TRUE(gives(DataType::uint16, ReduceOp::prod, {65535, 65535}, 1));
  EXPECT_TRUE(gives<std::int64_t>(DataType::int64, ReduceOp::prod, {INT64_MAX, 2}, -2));
}

TEST_P(Numbers, NanWinsOnAnyRankAndIsCanonical) {
  for (const DataType type : float_types) {
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::prod, ReduceOp::min, ReduceOp::max, ReduceOp::avg}) {
      for (std::size_t rank = 0; rank < 4; ++rank) {
        std::vector inputs{filled(type, 1.0), filled(type, -infinity), filled(type, infinity),
                           filled(type, 4.0)};
        std::ranges::fill(inputs[rank], std::byte{0xff});  // a negative NaN with a payload
        EXPECT_TRUE(same_bits(type, reduce(type, op, inputs), filled(type, nan)));
      }
    }
    EXPECT_TRUE(float_gives(type, ReduceOp::sum, {infinity, -infinity}, nan));
    EXPECT_TRUE(float_gives(type, ReduceOp::prod, {infinity, 0}, nan));
  }
}

TEST_P(Numbers, NegativeZeroIsBelowZeroInEitherOrder) {
  for (const DataType type : float_types) {
    for (const double first : {0.0, -0.0}) {
      EXPECT_TRUE(float_gives(type, ReduceOp::min, {first, -first}, -0.0));
      EXPECT_TRUE(float_gives(type, ReduceOp::max, {first, -first}, 0.0));
    }
  }
}

#if defined(__x86_64__)
constexpr std::uint64_t flush_denormals = 0x8040;
std::uint64_t control_register() { return _mm_getcsr() & ~_MM_EXCEPT_MASK; }
void set_control_register(std::uint64_t value) { _mm_setcsr(static_cast<unsigned>(value)); }
#else
constexpr std::uint64_t flush_denormals = 0x1080000;
std::uint64_t control_register() {
  std::uint64_t value;
  asm volatile("mrs %0, fpcr" : "=r"(value));
  return value;
}
void set_control_register(std::uint64_t value) { asm volatile("msr fpcr, %0" : : "r"(value)); }
#endif

void expect_same_in_every_mode(DataType type, ReduceOp op, const std::vector<Bytes>& inputs) {
  const Bytes expected = reduce(type, op, inputs);
  for (const int rounding : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    std::fesetround(rounding);
    feenableexcept(FE_INVALID | FE_OVERFLOW);
    const std::uint64_t mode = control_register() | flush_denormals;
    set_control_register(mode);
    const Bytes actual = reduce(type, op, inputs);
    const std::uint64_t mode_after = control_register();
    std::fesetenv(FE_DFL_ENV);
    EXPECT_TRUE(same_bits(type, actual, expected)) << "operator " << static_cast<int>(op);
    EXPECT_EQ(mode_after, mode);
  }
}

TEST_P(Numbers, TheCallersModeChangesNothingAndIsRestored) {
  Random random(9);
  for (const DataType type : float_types) {
    for (const std::size_t ranks : {2, 3}) {
      std::vector<Bytes> inputs(ranks);
      for (Bytes& input : inputs) {
        input = random_bytes(random, count * size_of(type));
        // Every third element gets a zero top byte, which makes many of them denormal.
        for (std::size_t top = size_of(type) - 1; top < input.size(); top += 3 * size_of(type)) {
          input[top] = std::byte{0};
        }
      }
      for (const ReduceOp op : {ReduceOp::sum, ReduceOp::prod, ReduceOp::min, ReduceOp::max, ReduceOp::avg}) {
        expect_same_in_every_mode(type, op, inputs);
      }
    }
  }
}

}  // namespace
}  // namespace troupe::kernels
