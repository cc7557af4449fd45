#include "tests/support/message_cases.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <random>
#include <vector>

namespace troupe::test {
namespace {

// Its size divides no chunk's, so chunks end inside items.
struct Cell {
  int message = -1;
  int index = -1;
  int check = -1;
  bool operator==(const Cell&) const = default;
};

struct Planned {
  int number;
  int source;
  int target;
  int tag;
  std::size_t count;
};

// Memory for `count` cells, which lie `stride` cells apart.
class Cells {
 public:
  Cells(std::size_t count, std::mt19937_64& random)
      : count_(count),
        stride_(std::array{1, 1, 3, -2}.at(random() % 4)),
        memory_(count * std::abs(stride_) + 1) {}

  Buffer buffer() { return strided(&at(0), count_, stride_); }

  Cells& fill(const Planned& message) {
    for (std::size_t i = 0; i < message.count; ++i)
      at(i) = {message.number, static_cast<int>(i), message.tag};
    return *this;
  }

  // The gaps, and the room after the message, must be untouched.
  void expect_to_hold(const Planned& message, const Received& got) const {
    EXPECT_EQ(got.source, message.source);
    EXPECT_EQ(got.tag, message.tag);
    EXPECT_EQ(got.count, message.count);
    Cells expected = *this;
    std::ranges::fill(expected.memory_, Cell());
    EXPECT_TRUE(expected.fill(message).memory_ == memory_) << "message " << message.number;
  }

 private:
  Cell& at(std::size_t i) { return memory_[stride_ > 0 ? i * stride_ : memory_.size() - 1 - i * -stride_]; }

  std::size_t count_;
  std::ptrdiff_t stride_;
  std::vector<Cell> memory_;
};

class Exchange {
 public:
  Exchange(Communicator& world, std::uint64_t seed, int messages, std::size_t max_bytes)
      : world_(world), random_(seed), max_count_(max_bytes / sizeof(Cell)) {
    for (int number = 0; number < messages; ++number) {
      const std::size_t limit =
          std::min(std::array<std::size_t, 4>{2, 20, 2000, max_count_}.at(random_() % 4), max_count_);
      const Planned message{number, below(world.size()), below(world.size()), below(4) << 10,
                            random_() % (limit + 1)};
      if (message.source == world.rank()) outgoing_.push_back(message);
      if (message.target == world.rank()) incoming_.push_back(message);
    }
    random_.seed(seed * 1000 + world.rank());
  }

  void run() {
    std::vector<Future<Received>> early = post_receives();
    world_.barrier().get();
    std::vector<Future<void>> sends = start_sends();
    while (!incoming_.empty() && !testing::Test::HasFailure()) receive_one();
    for (std::size_t left = early.size(); left > 0; --left) {
      auto [index, futures] = when_any(std::move(early)).get();
      early_rooms_[index].expect_to_hold(early_messages_[index], futures[index].get());
      early = std::move(futures);
    }
    when_all(std::move(sends)).get();
    // No rank may send again while another still receives with wildcards.
    world_.barrier().get();
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }
  int sometimes(int wildcard, int value) { return below(2) == 0 ? wildcard : value; }
  const Planned& any_incoming() {
    return *std::next(incoming_.begin(), below(static_cast<int>(incoming_.size())));
  }

  // The model: a receive takes the first message from its source that has its tag.
  Planned take_first(int source, int tag) {
    const auto first = std::ranges::find_if(incoming_, [&](const Planned& each) {
      return each.source == source && (tag == any_tag || each.tag == tag);
    });
    if (first == incoming_.end()) throw std::runtime_error("a message came that nobody had sent");
    const Planned message = *first;
    incoming_.erase(first);
    return message;
  }

  std::vector<Future<Received>> post_receives() {
    std::vector<Future<Received>> receives;
    for (std::size_t left = incoming_.size() / 3; left > 0; --left) {
      const Planned wanted = any_incoming();
      const int tag = sometimes(any_tag, wanted.tag);
      const Planned& message = early_messages_.emplace_back(take_first(wanted.source, tag));
      const Buffer room = early_rooms_.emplace_back(message.count + 2, random_).buffer();
      receives.push_back(below(2) == 0 ? world_.recv(room, message.source, tag)
                                       : world_.prepare().recv(room, message.source, tag).start());
    }
    return receives;
  }

  std::vector<Future<void>> start_sends() {
    std::vector<Future<void>> sends;
    std::vector<Transfer> batch;
    for (const Planned& message : outgoing_) {
      const Buffer data = sent_.emplace_back(message.count, random_).fill(message).buffer();
      if (batch.empty() && below(2) == 0) {
        sends.push_back(below(2) == 0 ? world_.send(data, message.target, message.tag)
                                      : world_.prepare().send(data, message.target, message.tag).start());
        continue;
      }
      batch.emplace_back(Send{data, message.target, message.tag});
      if (below(4) > 0 && &message != &outgoing_.back()) continue;
      sends.push_back(when_all(below(2) == 0 ? world_.batch(batch) : world_.prepare().batch(batch).start()));
      batch.clear();
    }
    return sends;
  }

  void receive_one() {
    const Planned wanted = any_incoming();
    const int source = sometimes(any_source, wanted.source);
    const int tag = sometimes(any_tag, wanted.tag);
    if (below(3) == 0) {
      Cells room(max_count_, random_);
      const Received got = world_.recv(room.buffer(), source, tag).get();
      return room.expect_to_hold(take_first(got.source, tag), got);
    }
    // A matched message that is dropped keeps its place.
    if (below(4) == 0) world_.matched_probe(source, tag).get();
    MatchedMessage matched = below(2) == 0 ? world_.matched_probe(source, tag).get() : MatchedMessage();
    const Probed probed = matched.valid() ? static_cast<Probed>(matched) : world_.probe(source, tag).get();
    EXPECT_EQ(probed.bytes, probed.count * sizeof(Cell));
    Cells room(probed.count, random_);
    const Received got = matched.valid() ? world_.recv(room.buffer(), std::move(matched)).get()
                                         : world_.recv(room.buffer(), probed.source, probed.tag).get();
    room.expect_to_hold(take_first(probed.source, tag), got);
  }

  Communicator& world_;
  std::mt19937_64 random_;
  std::size_t max_count_;
  std::vector<Planned> outgoing_;
  std::list<Planned> incoming_;
  std::vector<Cells> sent_;
  std::vector<Planned> early_messages_;
  std::vector<Cells> early_rooms_;
};

}  // namespace

void run_random_messages(Communicator& world, std::uint64_t seed, int messages, std::size_t max_bytes) {
  SCOPED_TRACE("messages with seed " + std::to_string(seed));
  Exchange(world, seed, messages, max_bytes).run();
}

}  // namespace troupe::test
