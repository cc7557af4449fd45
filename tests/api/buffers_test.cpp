// What converts to a buffer, and the checks on strided ones. The property tests move data through them.
#include <numeric>

#include "tests/support/errors.hpp"
#include "tests/support/ranks.hpp"

namespace troupe::test {
namespace {

using enum ErrorCode;

struct Particle {
  double mass;
  int kind;
};

static_assert(std::convertible_to<double&, Buffer> && std::convertible_to<const Particle&, ConstBuffer>);
static_assert(std::convertible_to<std::vector<std::complex<float>>&, Buffer> &&
              std::convertible_to<int&, View>);
// A temporary would be gone before the call ends, and an address means nothing to another process.
static_assert(!std::convertible_to<double, ConstBuffer> &&
              !std::convertible_to<std::vector<int>, ConstBuffer>);
static_assert(!std::convertible_to<const double&, Buffer> && !std::convertible_to<ConstView&, Buffer>);
static_assert(!std::convertible_to<float*&, ConstBuffer> &&
              !std::convertible_to<std::vector<int*>&, ConstBuffer>);
static_assert(!std::convertible_to<std::vector<std::span<int>>&, ConstBuffer>);
static_assert(!std::convertible_to<std::vector<std::string>&, ConstBuffer>);

struct Tensor {
  operator View() const { return {values, count, DataType::int32}; }
  int* values;
  std::size_t count;
};

struct Mapped {
  [[nodiscard]] int* data() const { return values; }
  int* values;
};

static_assert(!std::convertible_to<Mapped&, ConstBuffer> &&
              !std::convertible_to<std::vector<Tensor>&, ConstBuffer>);
static_assert(!std::convertible_to<std::reference_wrapper<std::vector<int>>&, ConstBuffer>);
static_assert(!std::convertible_to<std::vector<int>::iterator&, ConstBuffer>);
static_assert(item_type_of<std::array<std::array<double, 2>, 3>> == ItemType{DataType::fp64, {}, 6});
static_assert(item_type_of<double[3]> == ItemType{DataType::fp64, {}, 3});  // NOLINT(*-c-arrays)

class Buffers : public testing::Test {
 protected:
  Buffers() { std::iota(block_.begin(), block_.end(), 0); }

  Buffer part(const std::array<std::size_t, 3>& starts, const std::array<std::size_t, 3>& counts) {
    return subarray(block_, std::array<std::size_t, 3>{3, 4, 5}, starts, counts);
  }
  std::vector<int> packed(const ConstBuffer& buffer) {
    std::vector<int> items(buffer.count());
    world_.all_gather(buffer, items).get();
    return items;
  }

  std::vector<int> block_ = std::vector<int>(60);
  Communicator world_ = std::move(Communicator::in_process(1)[0]);
};

TEST_F(Buffers, GiveTheirItemsWithTheLastAxisFastest) {
  EXPECT_EQ(packed(strided(&block_[2], 3, 5)), (std::vector{2, 7, 12}));
  EXPECT_EQ(packed(strided(&block_[9], 3, -4)), (std::vector{9, 5, 1}));
  EXPECT_EQ(packed(strided(&block_[7], 2, 0)), (std::vector{7, 7}));
  EXPECT_EQ(packed(strided(block_.data(), {{2, 1}, {3, 10}})), (std::vector{0, 10, 20, 1, 11, 21}));
  EXPECT_EQ(packed(part({1, 2, 3}, {2, 2, 2})), (std::vector{33, 34, 38, 39, 53, 54, 58, 59}));
  EXPECT_EQ(packed(part({3, 0, 0}, {0, 4, 5})), std::vector<int>());
}

TEST_F(Buffers, OfAClassThatConvertsToAViewAreWhatItPointsTo) {
  struct Derived : View {
    using View::View;
  };
  Tensor tensor{&block_[4], 2};
  Derived derived(&block_[7], 2, DataType::int32);
  EXPECT_EQ(packed(tensor), (std::vector{4, 5}));
  EXPECT_EQ(packed(derived), (std::vector{7, 8}));
  world_.all_gather(Tensor{block_.data(), 2}, tensor).get();
  EXPECT_EQ(block_[5], 1);
}

TEST_F(Buffers, AreCountedInItemsInErrors) {
  const std::array<Particle, 3> sent{};
  std::array<Particle, 2> room{};
  world_.send(sent, 0).get();
  EXPECT_TRUE(fails([&] { world_.recv(room, 0).get(); }, mismatch, "room for 2 of a struct of 16 bytes"));
  EXPECT_TRUE(fails([&] { world_.recv(room, 0).get(); }, mismatch, "sent 3 of"));
  std::vector<Communicator> ranks = Communicator::in_process(2);
  std::array<Particle, 3> more{};
  Future<void> root = ranks[0].broadcast(more, 0);
  EXPECT_TRUE(fails([&] { ranks[1].broadcast(room, 0).get(); }, mismatch, "rank 0 has 3, rank 1 has 2"));
  error_of([&] { root.get(); });
}

TEST_F(Buffers, MustHoldTheTypeOfAUserDefinedOperator) {
  EXPECT_TRUE(
      fails([&] { world_.all_reduce(block_, block_, Operator::commutative<float>(std::plus<>())).get(); },
            invalid_argument, "op is for fp32, but in holds int32"));
}

TEST_F(Buffers, AreContiguousWheneverTheirItemsAre) {
  EXPECT_EQ(part({1, 0, 0}, {2, 4, 5}).layout(), nullptr);
  EXPECT_EQ(strided(block_.data(), 1, 7).layout(), nullptr);
  EXPECT_NE(part({0, 1, 0}, {3, 1, 5}).layout(), nullptr);
}

TEST_F(Buffers, MayInterleaveButNotOverlap) {
  const auto copy = [&](const Buffer& in, const Buffer& out) {
    world_.all_reduce(in, out, ReduceOp::sum).get();
  };
  copy(part({0, 0, 0}, {3, 4, 1}), part({0, 0, 4}, {3, 4, 1}));
  EXPECT_EQ(block_[59], 55);
  copy(part({0, 0, 1}, {3, 1, 2}), part({0, 3, 1}, {3, 1, 2}));
  EXPECT_EQ(block_[57], 42);
  copy(part({0, 1, 0}, {3, 1, 5}), part({0, 1, 0}, {3, 1, 5}));
  EXPECT_TRUE(fails([&] { copy(part({0, 0, 0}, {3, 4, 2}), part({0, 0, 1}, {3, 4, 2})); }, invalid_argument,
                    "overlap"));
  EXPECT_TRUE(fails([&] { copy(strided(&block_[4], 3, -2), strided(block_.data(), 3, 2)); }, invalid_argument,
                    "overlap"));
  EXPECT_TRUE(fails([&] { copy({&block_[10], 2}, strided(block_.data(), 2, 0)); }, invalid_argument,
                    "cannot be written"));
}

TEST_F(Buffers, ThatDoNotFitTheirMemoryAreRefused) {
  EXPECT_TRUE(
      fails([&] { part({0, 3, 0}, {1, 2, 1}); }, invalid_argument, "outside dimension 1, which has 4"));
  EXPECT_TRUE(fails([&] { part({0, SIZE_MAX, 0}, {1, 2, 1}); }, invalid_argument, "outside dimension 1"));
  EXPECT_TRUE(fails([&] { subarray(block_, std::array<std::size_t, 2>{8, 8}, {0, 0}, {1, 1}); },
                    invalid_argument, "8 x 8, but the array has only 60"));
  EXPECT_TRUE(fails([&] { strided(block_.data(), 2, PTRDIFF_MAX); }, invalid_argument, "more bytes than"));
  EXPECT_TRUE(
      fails([&] { strided(block_.data(), {{SIZE_MAX, 0}, {4, 1}}); }, invalid_argument, "more bytes than"));
  const Buffer column = strided(block_.data(), 4, 5);
  EXPECT_TRUE(fails([&] { (void)world_.all_reduce_in_tiles(column, column, ReduceOp::sum, 2); },
                    invalid_argument, "contiguous"));
}

TEST_F(Buffers, OfDifferentTypesDoNotMatch) {
  const Particle particle{1.5, 2};
  const std::complex<float> number(1, 2);
  world_.batch({Send{particle, 0, 0}, Send{number, 0, 1}}).get();
  std::array<std::byte, 16> bytes{};
  std::array<float, 2> pair{};
  EXPECT_TRUE(fails([&] { world_.recv(bytes, 0).get(); }, mismatch, "a struct of 16 bytes"));
  EXPECT_TRUE(fails([&] { world_.recv(pair, 0, 1).get(); }, mismatch, "complex64"));
  EXPECT_EQ(world_.recv(pair, 0, 1, {.type_name = "complex64"}).get().count, 2);
  Particle received{};
  EXPECT_EQ(world_.recv(received, 0).get().count, 1);
  EXPECT_EQ(received.mass, 1.5);
  EXPECT_TRUE(
      fails([&] { world_.all_gather(number, pair).get(); }, invalid_argument, "but in holds complex64"));
}

}  // namespace
}  // namespace troupe::test
