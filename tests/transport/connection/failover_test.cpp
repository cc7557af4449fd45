// Many channels share a connection whose streams all pass through the test. At random, the test stalls them,
// lets one overtake another, cuts them at any byte, and replaces them.
#include <gtest/gtest.h>

#include <cstring>
#include <list>
#include <random>

#include "tests/transport/connection/connection_end.hpp"

namespace troupe::test {
namespace {

using Random = std::mt19937;
using Bytes = std::vector<std::byte>;

constexpr Geometry slots{4, 4, 64U << 10};
constexpr std::uint64_t frames_per_owner = 120;

bool one_in(Random& random, unsigned count) { return random() % count == 0; }

// The payload of a frame. Runs of frames have the same size, so that a place could be mistaken for another's.
std::span<const std::byte> payload_of(std::size_t channel, std::uint64_t number) {
  static const Bytes noise = [] {
    Bytes bytes(2 * std::size_t{slots.slot_bytes});
    std::ranges::generate(bytes, [random = Random(0)]() mutable { return static_cast<std::byte>(random()); });
    return bytes;
  }();
  constexpr std::array<std::size_t, 7> sizes{slots.slot_bytes, 0, 40'000, 1, 8193, 300, 8192};
  return std::span(noise).subspan(channel * 1009 + number * 31,
                                  sizes.at((channel + number / 3) % sizes.size()));
}

// One end of a channel, which uses every way to send and to receive, and checks all that arrives.
class Owner final : LinkObserver {
 public:
  Owner(std::shared_ptr<Link> link, std::size_t channel) : link_(std::move(link)), channel_(channel) {
    link_->start(*this);
  }

  void act(Random& random) {
    for (auto puts = random() % 4; puts > 0 && credits_ > 0 && sent_ < frames_per_owner; --puts) put(random);
    for (auto takes = random() % 4; takes > 0 && !held_.empty(); --takes) release();
    if (one_in(random, 2)) expect_next();
    if (one_in(random, 8)) reclaim();
    if (std::exchange(needs_flush_, false)) link_->flush();
  }

  [[nodiscard]] bool is_done() const {
    return released_ == frames_per_owner && last_notice_ == frames_per_owner;
  }

  void check_reclaimed_places() const {
    for (const auto& [place, content] : reclaimed_places_) EXPECT_TRUE(*place == content);
  }

  std::size_t frames_in_place = 0;

 private:
  static FrameHeader header_of(std::span<const std::byte> payload) {
    return {.signature = {}, .bytes = static_cast<std::uint32_t>(payload.size())};
  }

  void put(Random& random) {
    const std::span payload = payload_of(channel_, sent_);
    if (payload.size() >= PayloadBorrower::min_bytes && !one_in(random, 3)) {
      link_->outbox().borrower->lend(sent_, loans_.emplace_back(payload.begin(), payload.end()));
      if (one_in(random, 8)) reclaim();
    } else {
      std::ranges::copy(payload, link_->outbox().allocator->allocate(sent_, slots.slot_bytes));
    }
    link_->put(header_of(payload));
    --credits_;
    if (++sent_ == frames_per_owner || one_in(random, 5)) link_->notify(Goodbye{{.call = sent_}});
    needs_flush_ = true;
  }

  void release() {
    const std::span payload = payload_of(channel_, released_++);
    const Frame frame = held_.front();
    ASSERT_EQ(frame.header->bytes, payload.size());
    EXPECT_EQ(std::memcmp(frame.payload, payload.data(), payload.size()), 0)
        << "frame " << released_ - 1 << " of channel " << channel_;
    held_.pop_front();
    link_->release();
    needs_flush_ = true;
  }

  void expect_next() {
    const std::span payload = payload_of(channel_, received_);
    if (payload.empty()) return;
    if (place_ == nullptr) place_ = &places_.emplace_back(payload.size());
    link_->outbox().borrower->expect(received_, header_of(payload), place_->data());
  }

  void reclaim() {
    link_->outbox().borrower->reclaim();
    for (; loans_reclaimed_ < loans_.size(); ++loans_reclaimed_)
      std::memset(loans_[loans_reclaimed_].data(), 0, loans_[loans_reclaimed_].size());
    if (place_ != nullptr) reclaimed_places_.emplace_back(place_, *place_);
    place_ = nullptr;
  }

  void on_frame(Frame frame) override {
    if (place_ != nullptr && frame.payload == place_->data()) ++frames_in_place;
    place_ = nullptr;
    ++received_;
    held_.push_back(frame);
    on_credit();
  }
  // Like a rank, this owner learns of credit only from events, so one that is not reported stalls it.
  void on_credit() override { credits_ = link_->flow_control().credits(); }
  void on_notice(Notice notice) override {
    const std::uint64_t frames_before = std::get<Goodbye>(notice).last.call;
    EXPECT_EQ(frames_before, received_);
    EXPECT_GT(frames_before, std::exchange(last_notice_, frames_before));
  }
  void on_end(const Error& cause) override { ADD_FAILURE() << cause.what(); }

  std::deque<Bytes> loans_;
  std::size_t loans_reclaimed_ = 0;
  std::deque<Bytes> places_;
  /// Where the next frame is expected, or null.
  Bytes* place_ = nullptr;
  /// Each with its content when it was reclaimed.
  std::vector<std::pair<const Bytes*, Bytes>> reclaimed_places_;
  std::shared_ptr<Link> link_;
  std::size_t channel_;
  std::deque<Frame> held_;
  std::uint64_t credits_ = slots.send_depth;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t released_ = 0;
  std::uint64_t last_notice_ = 0;
  bool needs_flush_ = false;
};

// Stands between the two ends of one stream, with a socket to each.
class Relay {
 public:
  Relay(asio::io_context& io, Listener& listener, std::array<ConnectionEnd, 2>& ends) {
    for (ConnectionEnd& end : ends) {
      auto [own, theirs] = connect_sockets(io, listener);
      own.non_blocking(true);
      theirs.set_option(Socket::send_buffer_size(64 << 10));
      sockets_.push_back(std::move(own));
      end.connection->add_stream(Stream(std::move(theirs)));
    }
  }

  /// The relay resets one end first, and meanwhile goes on passing the other what it had already read.
  void act(Random& random) {
    if (one_in(random, 20)) is_stalled_ = !is_stalled_ && one_in(random, 2);
    const std::size_t side = random() % 2;
    const bool is_whole = sockets_[0].is_open() && sockets_[1].is_open();
    if (sockets_[side].is_open() && one_in(random, is_whole ? 150 : 10)) reset_socket(sockets_[side]);
    if (!is_stalled_) pass(side, std::size_t{1} << random() % 8 * 3);
  }

  [[nodiscard]] bool is_gone() const { return !sockets_[0].is_open() && !sockets_[1].is_open(); }

 private:
  void pass(std::size_t from, std::size_t max_bytes) {
    std::string& pending = pending_.at(from);
    asio::error_code nothing_moved;
    if (pending.empty()) {
      pending.resize(128U << 10);
      pending.resize(sockets_[from].receive(asio::buffer(pending), 0, nothing_moved));
    }
    pending.erase(0, sockets_[1 - from].send(asio::buffer(pending, max_bytes), 0, nothing_moved));
  }

  std::vector<Socket> sockets_;
  std::array<std::string, 2> pending_;
  bool is_stalled_ = false;
};

using Failover = testing::TestWithParam<unsigned>;

TEST_P(Failover, DeliversEverythingOnceWholeAndInOrder) {
  Random random(GetParam());
  const std::size_t stream_count = 1 + GetParam() % 4;
  const std::size_t network_memory = GetParam() % 3 == 0 ? 0 : 4U << 20;
  asio::io_context io;
  Listener listener = listen_on_loopback(io);
  std::array<ConnectionEnd, 2> ends{ConnectionEnd(io, network_memory), ConnectionEnd(io, network_memory)};

  auto [one, other] = connect_sockets(io, listener);
  PacketStream& first_stream = ends[0].connection->add_stream(Stream(std::move(one)));
  ends[1].connection->add_stream(Stream(std::move(other)));
  std::list<Owner> owners;
  for (std::size_t channel = 0; channel < 6; ++channel) {
    auto [opener, peer] = open_channel(io, ends.at(channel % 2), ends.at(1 - channel % 2), slots);
    owners.emplace_back(opener, channel);
    owners.emplace_back(peer, channel);
  }
  ends[0].connection->remove_stream(first_stream);

  std::list<Relay> relays;
  for (const Clock::time_point deadline = deadline_after(Seconds(60));
       !std::ranges::all_of(owners, &Owner::is_done) && !HasFailure();) {
    ASSERT_LT(Clock::now(), deadline) << "the channels are stuck";
    relays.remove_if([](const Relay& relay) { return relay.is_gone(); });
    if (relays.size() < stream_count && one_in(random, 4)) {
      relays.emplace_back(io, listener, ends);
      for (ConnectionEnd& end : ends) end.connection->on_progress();
    }
    for (Relay& relay : relays) relay.act(random);
    for (Owner& owner : owners) owner.act(random);
    Connection& connection = *ends.at(random() % 2).connection;
    one_in(random, 2) ? connection.poll() : connection.arm();
    if (one_in(random, 50)) connection.ping();
    if (one_in(random, 10)) connection.age_window();
    io.restart();
    io.poll_one();
  }

  std::size_t frames_in_place = 0;
  for (const Owner& owner : owners) {
    owner.check_reclaimed_places();
    frames_in_place += owner.frames_in_place;
  }
  EXPECT_GT(frames_in_place, 0);
  EXPECT_GT(ends[0].streams_lost, 0);
}

INSTANTIATE_TEST_SUITE_P(Seed, Failover, testing::Range(0U, 12U));

}  // namespace
}  // namespace troupe::test
