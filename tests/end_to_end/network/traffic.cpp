#include "tests/end_to_end/network/traffic.hpp"

namespace troupe::test {

std::vector<std::int64_t> sequence(std::size_t bytes, std::int64_t first, std::int64_t step) {
  std::vector<std::int64_t> values(bytes / sizeof first);
  // A plain pointer keeps this quick, though the tests are not optimised.
  std::int64_t* const end = values.data() + values.size();
  for (std::int64_t* value = values.data(); value != end; first += step) *value++ = first;
  return values;
}

// The number of the call goes into the data, so that no call passes on what an earlier one left in a buffer.
void expect_right_sum(Communicator& group, std::size_t bytes) {
  const auto call = static_cast<std::int64_t>(group.calls());
  const std::int64_t size = group.size();
  std::vector<std::int64_t> values = sequence(bytes, call + group.rank());
  group.all_reduce(values, values, ReduceOp::sum).get();
  EXPECT_TRUE(values == sequence(bytes, size * call + size * (size - 1) / 2, size));
}

void expect_right_messages(Communicator& group, std::size_t bytes) {
  const auto call = static_cast<std::int64_t>(group.calls());
  const int source = (group.rank() + group.size() - 1) % group.size();
  const std::vector<std::int64_t> sent = sequence(bytes, call + group.rank(), 3);
  std::vector<std::int64_t> received(sent.size());
  group.batch({Send{sent, (group.rank() + 1) % group.size()}, Recv{received, source}}).get();
  EXPECT_TRUE(received == sequence(bytes, call + source, 3));
}

void keep_busy(Communicator& group, std::size_t bytes, const std::function<bool()>& is_done) {
  const Clock::time_point start = Clock::now();
  for (std::vector<int> done{0}; done[0] == 0;) {
    if (Clock::now() - start > hang_limit)
      throw std::runtime_error("what the traffic waits for never happens");
    expect_right_sum(group, bytes);
    expect_right_messages(group, bytes);
    done[0] = is_done() ? 1 : 0;
    group.all_reduce(done, done, ReduceOp::min).get();
  }
}

}  // namespace troupe::test
