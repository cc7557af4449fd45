// The kernels that work on whole items: located extremes, complex products and user-defined operators.
#include <deque>

#include "tests/platform/kernels/support.hpp"
#include "tests/support/user_operators.hpp"

namespace troupe::kernels {
namespace {

// Runs `kernel` on misaligned copies of the inputs. The result replaces the last input, and with `two_sinks`
// also goes to a buffer of its own.
template <class Kernel>
Bytes reduce_items(const std::vector<Bytes>& inputs, bool two_sinks, Kernel kernel) {
  std::deque<GuardedBuffer> buffers;
  std::vector<Source> sources;
  sources.reserve(inputs.size());
  for (const Bytes& input : inputs) sources.push_back({buffers.emplace_back(input, 1).data(), false});
  std::vector<Sink> sinks{{buffers.back().data(), false, false}};
  if (two_sinks) sinks.push_back({buffers.emplace_back(inputs[0].size(), 3).data(), false, false});
  kernel(sources, sinks);
  EXPECT_TRUE(std::ranges::all_of(buffers, &GuardedBuffer::guards_intact));
  EXPECT_EQ(buffers.back().contents(), buffers[inputs.size() - 1].contents());
  return buffers.back().contents();
}

Bytes reduce_items(DataType type, ReduceOp op, const std::vector<Bytes>& inputs) {
  const Reduction reduction = find_item_reduction(type, op);
  return reduce_items(inputs, true, [&](const auto& sources, const auto& sinks) {
    reduction.run(sources, sinks, inputs[0].size() / reduction.accumulator_bytes, 1);
  });
}

// Few different bytes make ties, zeros of both signs, infinities and NaNs.
Bytes awkward_bytes(Random& random, std::size_t size) {
  constexpr std::array choices{0, 0, 0, 0, 0, 0x80, 0x7f, 0xff, 0xf0, 0x7c};
  Bytes bytes(size);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(choices.at(random() % choices.size())); });
  return bytes;
}

TEST(ItemKernels, LocatedExtremesMatchTheReference) {
  Random random(1);
  for (auto type = DataType::int8; type <= DataType::fp64;
       type = static_cast<DataType>(static_cast<int>(type) + 1)) {
    for (const ReduceOp op : {ReduceOp::min_loc, ReduceOp::max_loc}) {
      std::vector<Bytes> inputs;
      while (inputs.size() < 5) {
        inputs.push_back(awkward_bytes(random, 500 * sizeof(Located<double>)));
        EXPECT_TRUE(
            same_bits(type, reduce_items(type, op, inputs), reference::fold_located(type, op, inputs)));
      }
    }
  }
}

TEST(ItemKernels, AComplexProductHasTheSameBitsWhicheverOperandComesFirst) {
  Random random(2);
  for (const DataType type : {DataType::fp32, DataType::fp64}) {
    for (const auto make : {awkward_bytes, random_bytes}) {
      const Bytes one = make(random, 1U << 16);
      const Bytes other = make(random, 1U << 16);
      EXPECT_TRUE(same_bits(type, reduce_items(type, ReduceOp::prod, {one, other}),
                            reduce_items(type, ReduceOp::prod, {other, one})));
    }
  }
  EXPECT_EQ(reduce_items(DataType::fp32, ReduceOp::prod, {bytes_of<float>({1, 2}), bytes_of<float>({3, 4})}),
            bytes_of<float>({-5, 10}));
}

TEST(ItemKernels, AUserDefinedOperatorIsAppliedFromLeftToRight) {
  Random random(3);
  for (const std::size_t item_bytes : {2, 7, 100, 4095, 4096}) {
    const UserOperator user = test::affine_composition(item_bytes);
    const std::size_t count = 3 * piece_bytes / item_bytes + 1;
    std::vector<Bytes> inputs;
    while (inputs.size() < 4) {
      inputs.push_back(random_bytes(random, count * item_bytes));
      for (const bool two_sinks : {false, true}) {
        const Bytes result = reduce_items(inputs, two_sinks, [&](const auto& sources, const auto& sinks) {
          reduce_with(user, sources, sinks, count);
        });
        EXPECT_TRUE(same_bits(DataType::byte, result, test::fold_with(user, inputs))) << item_bytes;
      }
    }
  }
}

}  // namespace
}  // namespace troupe::kernels
