// Copies of any length and alignment, to any mix of sinks.
#include <array>
#include <deque>

#include "tests/platform/kernels/support.hpp"

namespace troupe::kernels {
namespace {

TROUPE_ON_EACH_TARGET(Copies);

TEST_P(Copies, FillEverySinkAndNothingElse) {
  Random random(11);
  for (int round = 0; round < 600; ++round) {
    // Around the multiples of a page, where a copy may be cut into pieces.
    const std::size_t bytes = round < 300 ? round : (1 + random() % 6) * 4096 - 100 + random() % 200;
    const Bytes expected = random_bytes(random, bytes);
    std::deque<GuardedBuffer> buffers;
    std::byte* source = buffers.emplace_back(expected, random()).data();
    std::vector<Sink> sinks(1 + random() % 3);
    for (Sink& sink : sinks) {
      sink.data = random() % 8 == 0 ? source : buffers.emplace_back(bytes, random()).data();
      sink.streaming = random() % 2 == 0;
    }
    copy(source, sinks, bytes);
    for (const GuardedBuffer& buffer : buffers) {
      ASSERT_TRUE(same_bits(DataType::byte, buffer.contents(), expected)) << "round " << round;
      ASSERT_TRUE(buffer.guards_intact()) << "round " << round;
    }
  }
}

TEST_P(Copies, NeverWriteToTheSource) {
  // Constant data lies in read-only pages, so a write would end the test.
  static constexpr std::array<std::byte, 1024> constant{std::byte{7}};
  for (const bool streaming : {false, true}) {
    Bytes other(constant.size());
    const std::array sinks{
        Sink{.data = const_cast<std::byte*>(constant.data()), .partial = false, .streaming = streaming},
        Sink{.data = other.data(), .partial = false, .streaming = streaming}};
    copy(constant.data(), std::span(sinks).first(1), constant.size());
    copy(constant.data(), sinks, constant.size());
    EXPECT_TRUE(std::ranges::equal(other, constant));
  }
}

}  // namespace
}  // namespace troupe::kernels
