// Compares every type and operator with the reference, on calls with random lengths, alignments and numbers
// of inputs.
#include <array>
#include <bit>
#include <deque>

#include "tests/platform/kernels/support.hpp"

namespace troupe::kernels {
namespace {

TROUPE_ON_EACH_TARGET(Folds);

constexpr int type_count = static_cast<int>(DataType::fp64) + 1;
constexpr int op_count = static_cast<int>(ReduceOp::max_loc) + 1;

template <class T>
T random_value(Random& random, bool any_bits) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr std::array specials{
      0.0, -0.0, 1.0, -1.0, infinity, -infinity, -std::numeric_limits<double>::quiet_NaN()};
  const std::uint64_t bits = random();
  if constexpr (!std::is_integral_v<T>) {
    if (random() % 32 == 0) {
      return static_cast<T>(specials[bits % specials.size()]);
    }
    // Use numbers of similar magnitude, so that every addition has to round.
    if (!any_bits || random() % 4 != 0) {
      const double magnitude =
          std::ldexp(std::uniform_real_distribution(1.0, 2.0)(random), static_cast<int>(bits % 9) - 4);
      return static_cast<T>(random() % 2 == 0 ? magnitude : -magnitude);
    }
  }
  // The logical operators need zeros, and numbers that are zero in all but one byte.
  if constexpr (std::is_integral_v<T>) {
    if (random() % 4 == 0) return static_cast<T>((bits & 2) << 8 * (random() % sizeof(T)));
  }
  T value;
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

/// One type and operator, and the buffers of one random call.
class RandomFold {
 public:
  RandomFold(DataType type, ReduceOp op, Random& random)
      : type_(type),
        op_(op),
        random_(random),
        reduction_(find_reduction(type, op)),
        count_(random() % (random() % 2 == 0 ? 40 : 1500)) {}

  /// Makes the inputs of `ranks` ranks, and returns them as sources.
  std::vector<Source> make_inputs(std::size_t ranks) {
    // The reference matches fp64 averages exactly only for numbers of similar magnitude.
    const bool any_bits = type_ != DataType::fp64 || op_ != ReduceOp::avg;
    std::vector<Source> sources;
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      inputs_.push_back(reference::with_type(type_, [&]<class T>(T) {
        std::vector<T> values(count_);
        std::ranges::generate(values, [&] { return random_value<T>(random_, any_bits); });
        return bytes_of(values);
      }));
      sources.push_back({.data = buffers_.emplace_back(inputs_.back(), skew()).data(), .partial = false});
    }
    return sources;
  }

  Sink make_sink(bool partial) {
    const std::size_t bytes = count_ * (partial ? reduction_.accumulator_bytes : size_of(type_));
    return {.data = buffers_.emplace_back(bytes, skew()).data(),
            .partial = partial,
            .streaming = random_() % 3 == 0};
  }

  void run(const std::vector<Source>& sources, const std::vector<Sink>& sinks) const {
    reduction_.run(sources, sinks, count_, static_cast<int>(inputs_.size()));
  }

  /// Checks that the sink holds the reduction of all the inputs. A partial result is finished first.
  void expect_result(Sink sink) {
    if (sink.partial) {
      const Source partial{.data = sink.data, .partial = true};
      sink = make_sink(false);
      run({partial}, {sink});
    }
    const Bytes expected = reference::fold(type_, op_, inputs_);
    EXPECT_TRUE(same_bits(type_, Bytes(sink.data, sink.data + expected.size()), expected))
        << "operator " << static_cast<int>(op_) << ", " << inputs_.size() << " ranks";
    EXPECT_TRUE(std::ranges::all_of(buffers_, &GuardedBuffer::guards_intact));
  }

  void expect_inputs_unchanged() const {
    for (std::size_t rank = 0; rank < inputs_.size(); ++rank) {
      EXPECT_TRUE(same_bits(type_, buffers_[rank].contents(), inputs_[rank]));
    }
  }

 private:
  std::size_t skew() { return random_() % 2 == 0 ? 0 : random_() % 64 * size_of(type_); }

  DataType type_;
  ReduceOp op_;
  Random& random_;
  Reduction reduction_;
  std::size_t count_;
  std::vector<Bytes> inputs_;
  std::deque<GuardedBuffer> buffers_;
};

void for_each_fold_case(void (*check)(RandomFold&, Random&)) {
  Random random(20240611);
  for (int pair = 0; pair < type_count * op_count; ++pair) {
    const auto type = static_cast<DataType>(pair / op_count);
    const auto op = static_cast<ReduceOp>(pair % op_count);
    for (int round = 0; round < 24 && reference::applies(type, op) && !testing::Test::HasFailure(); ++round) {
      RandomFold fold_case(type, op, random);
      check(fold_case, random);
    }
  }
}

std::size_t random_ranks(Random& random) { return random() % 2 == 0 ? 2 : 1 + random() % 9; }

TEST_P(Folds, ExistForExactlyThePairsThatApply) {
  for (int pair = 0; pair < type_count * op_count; ++pair) {
    const auto type = static_cast<DataType>(pair / op_count);
    const auto op = static_cast<ReduceOp>(pair % op_count);
    const Reduction reduction = find_reduction(type, op);
    ASSERT_EQ(reduction.run != nullptr, reference::applies(type, op)) << pair;
    EXPECT_EQ(kernels::applies(op, type), reference::applies(type, op)) << pair;
    EXPECT_FALSE(kernels::applies(op, static_cast<DataType>(type_count)));
    EXPECT_FALSE(kernels::applies(static_cast<ReduceOp>(op_count), type));
    if (reduction.run != nullptr) {
      EXPECT_GE(reduction.accumulator_bytes, size_of(type));
      EXPECT_LE(reduction.accumulator_bytes, 16U);
    }
    EXPECT_EQ(find_reduction(static_cast<DataType>(type_count), op).run, nullptr);
    EXPECT_EQ(find_reduction(type, static_cast<ReduceOp>(op_count)).run, nullptr);
  }
}

TEST_P(Folds, FillEverySink) {
  for_each_fold_case([](RandomFold& fold_case, Random& random) {
    const std::vector<Source> sources = fold_case.make_inputs(random_ranks(random));
    std::vector<Sink> sinks(1 + random() % 3);
    std::ranges::generate(sinks, [&] { return fold_case.make_sink(random() % 4 == 0); });
    fold_case.run(sources, sinks);
    for (const Sink& sink : sinks) {
      fold_case.expect_result(sink);
    }
    fold_case.expect_inputs_unchanged();
  });
}

TEST_P(Folds, WorkInPlace) {
  for_each_fold_case([](RandomFold& fold_case, Random& random) {
    const std::vector<Source> sources = fold_case.make_inputs(random_ranks(random));
    std::vector<Sink> sinks{fold_case.make_sink(false), fold_case.make_sink(random() % 4 == 0)};
    sinks[0].data = const_cast<std::byte*>(sources[random() % sources.size()].data);
    sinks.resize(1 + random() % 2);
    fold_case.run(sources, sinks);
    for (const Sink& sink : sinks) {
      fold_case.expect_result(sink);
    }
  });
}

TEST_P(Folds, GiveTheSameBitsOverAChainOfHops) {
  for_each_fold_case([](RandomFold& fold_case, Random& random) {
    const std::vector<Source> inputs = fold_case.make_inputs(2 + random() % 8);
    Sink carried = fold_case.make_sink(true);
    std::vector<Source> hop;
    for (const Source& input : inputs) {
      hop.push_back(input);
      if (&input != &inputs.back() && random() % 3 != 0) {
        carried = random() % 2 == 0 ? carried : fold_case.make_sink(true);
        fold_case.run(hop, {carried});
        hop = {{.data = carried.data, .partial = true}};
      }
    }
    const Sink result = fold_case.make_sink(false);
    fold_case.run(hop, {result});
    fold_case.expect_result(result);
  });
}

TEST_P(Folds, TakePartialSourcesInAnyPosition) {
  for_each_fold_case([](RandomFold& fold_case, Random& random) {
    std::vector<Source> sources = fold_case.make_inputs(random_ranks(random));
    for (Source& source : sources) {
      if (random() % 2 == 0) {
        const Sink widened = fold_case.make_sink(true);
        fold_case.run({source}, {widened});
        source = {.data = widened.data, .partial = true};
      }
    }
    const Sink result = fold_case.make_sink(false);
    fold_case.run(sources, {result});
    fold_case.expect_result(result);
  });
}

TEST(Targets, EachHasItsOwnKernel) {
  std::vector<decltype(Reduction::run)> seen;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const auto run = find_reduction(DataType::fp32, ReduceOp::sum).run;
    EXPECT_EQ(std::ranges::count(seen, run), 0) << hwy::TargetName(target);
    seen.push_back(run);
  }
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(find_reduction(DataType::fp32, ReduceOp::sum).run, seen.at(0)) << "the best is the default";
}

}  // namespace
}  // namespace troupe::kernels
