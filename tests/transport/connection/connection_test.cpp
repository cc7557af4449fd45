// How a Connection schedules its channels' packets, and keeps the channels apart.
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "messages/wire.hpp"
#include "tests/support/errors.hpp"
#include "tests/transport/link_suite.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe::test {
namespace {

class Connections : public testing::Test {
 protected:
  struct Channel {
    End near;
    End far;
  };

  /// The sender's socket takes less than one full frame beyond what the receiver's does.
  void connect(Listener listener) {
    auto [near, far] = connect_sockets(io_, listener);
    near.set_option(Socket::send_buffer_size(16 << 10));
    near_.connection->add_stream(Stream(std::move(near)));
    far_.connection->add_stream(Stream(std::move(far)));
  }
  void connect_by_tcp() { connect(listen_on_loopback(io_)); }
  void connect_locally() { connect(listen(io_, local_endpoint("troupe-test-" + random_token()))); }

  Channel& open(Geometry slots = geometry) {
    Channel& channel = channels_.emplace_back();
    std::tie(channel.near.link, channel.far.link) = open_channel(io_, near_, far_, slots);
    for (End* end : {&channel.near, &channel.far}) end->link->start(*end);
    return channel;
  }

  void turn_until(const std::function<bool()>& done) {
    run_until(io_, [&] {
      for (const Channel& channel : channels_) {
        channel.near.turn();
        channel.far.turn();
      }
      return done();
    });
  }

  static void fill(End& end) {
    while (end.link->flow_control().credits() > 0) end.put(geometry.slot_bytes);
  }

  static constexpr std::size_t network_memory = 8U << 20;
  asio::io_context io_;
  ConnectionEnd near_{io_, network_memory};
  ConnectionEnd far_{io_, network_memory};
  std::deque<Channel> channels_;
};

TEST_F(Connections, LetASmallPacketPassTheBulkOfAnotherChannelButNotOfItsOwn) {
  constexpr std::uint32_t frames = 64;
  connect_by_tcp();
  Channel& bulk = open({frames, frames, geometry.slot_bytes});
  Channel& small = open();
  fill(bulk.near);
  bulk.near.link->notify(Goodbye{});
  small.near.put(64);
  turn_until([&] { return small.far.frames_seen > 0; });
  EXPECT_LT(bulk.far.frames_seen, frames / 2);
  turn_until([&] { return !bulk.far.notices.empty(); });
  EXPECT_EQ(bulk.far.notices[0].second, frames);
}

TEST_F(Connections, ServeOtherChannelsWhileOneOwnerNeverReleases) {
  connect_by_tcp();
  Channel& stuck = open();
  Channel& flowing = open();
  turn_until([&] {
    fill(stuck.near);
    fill(flowing.near);
    while (!flowing.far.frames.empty()) flowing.far.check_and_release();
    return flowing.far.taken >= 100;
  });
  // A channel may have half of the window, which is at most half of the budget.
  EXPECT_LE(stuck.near.sent, geometry.send_depth + (base_window + network_memory / 4) / geometry.slot_bytes);

  const std::uint64_t sent_while_stuck = stuck.near.sent;
  turn_until([&] {
    fill(stuck.near);
    while (!stuck.far.frames.empty()) stuck.far.check_and_release();
    return stuck.far.taken > sent_while_stuck;
  });
}

// This kind of socket keeps the boundaries between writes.
TEST_F(Connections, SendTheFramesThatAreReadyInOneWrite) {
  std::array<int, 2> sockets{};
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets.data()), "make a pair of sockets");
  const FileDescriptor peer(sockets[1]);
  near_.connection->add_stream(Stream(Socket(io_, {AF_UNIX, 0}, sockets[0])));
  std::array<char, 16384> bytes{};
  const auto next_write = [&] { return recv(peer.get(), bytes.data(), bytes.size(), MSG_DONTWAIT); };

  std::array<End, 3> ends;
  for (End& end : ends) {
    const std::shared_ptr<ConnectionLink> link = near_.connection->open_channel();
    link->use_slots(geometry);
    link->write_message(ChannelRequest{});
    ASSERT_GT(next_write(), 0);
    end.link = link;
  }
  for (End& end : ends) {
    while (end.sent < geometry.send_depth) end.put(100);
  }
  for (End& end : ends) end.link->flush();
  EXPECT_EQ(next_write(), ends.size() * geometry.send_depth * (sizeof(PacketHeader) + 100));
  EXPECT_EQ(next_write(), -1);
}

TEST_F(Connections, FreeTheSlotsOfSmallFramesBeforeTheyAreWritten) {
  End end;
  const std::shared_ptr<ConnectionLink> link = near_.connection->open_channel();
  link->use_slots(geometry);
  link->start(end);
  end.link = link;
  // The connection has no stream, so nothing can be written.
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(link->flow_control().credits(), geometry.send_depth);
    while (link->flow_control().credits() > 0) end.put(100);
    link->flush();
  }
}

TEST_F(Connections, ReadNoLoanOnceItIsReclaimedOverAUnixSocket) {
  connect_locally();
  Channel& channel = open();
  End& sender = channel.near;
  PayloadBorrower& borrower = *sender.link->outbox().borrower;
  std::vector<std::byte> lent = End::payload(0, geometry.slot_bytes);
  borrower.lend(0, lent);
  sender.link->put({.signature = {.count = geometry.slot_bytes}, .bytes = geometry.slot_bytes});
  borrower.reclaim();
  std::ranges::fill(lent, std::byte{});
  turn_until([&] { return !channel.far.frames.empty(); });
  channel.far.check_and_release();
}

// Records the count of the eventfd that comes with each notice, 0 if none does, and -1 if it was lost.
class Descriptors : public Connections, LinkObserver {
 protected:
  void SetUp() override {
    connect_locally();
    std::tie(sender_, receiver_) = open_channel(io_, near_, far_, {});
    receiver_->start(*this);
  }

  void send(int count, std::size_t text_bytes = 0) {
    const Fault notice{ErrorCode::aborted, std::string(text_bytes, 'x'), {}};
    if (count == 0) {
      sender_->notify(notice);
    } else {
      sender_->notify_with_descriptor(notice, std::make_shared<FileDescriptor>(eventfd(count, EFD_NONBLOCK)));
    }
  }

  void receive(std::size_t total) {
    run_until(io_, [&] { return counts_.size() >= total; });
  }

  std::shared_ptr<ConnectionLink> sender_;
  std::shared_ptr<ConnectionLink> receiver_;
  std::vector<int> counts_;

 private:
  void on_frame(Frame /*frame*/) override {}
  void on_credit() override {}
  void on_end(const Error& cause) override { ADD_FAILURE() << cause.what(); }
  void on_notice(Notice /*notice*/) override {
    eventfd_t count = 0;
    const auto take = [&] {
      for (const FileDescriptor& file : receiver_->take_descriptors()) eventfd_read(file.get(), &count);
    };
    counts_.push_back(fails(take, ErrorCode::system) ? -1 : static_cast<int>(count));
  }
};

TEST_F(Descriptors, ArriveWithTheirOwnPackets) {
  // The sizes put packets' ends on either side of the end of a read, and of what the socket takes at once.
  constexpr std::array<std::size_t, 5> sizes{0, 8000, 8100, 1, 50'000};
  std::vector<int> sent;
  for (int number = 1; number <= 60; ++number)
    send(sent.emplace_back(number % 3 == 0 ? 0 : number), sizes.at(number % sizes.size()));
  sender_->flush();
  receive(sent.size());
  EXPECT_EQ(counts_, sent);
}

TEST_F(Descriptors, ThatAProcessHasNoRoomForAreMissedOnlyByTheirOwnPackets) {
  for (const int count : {1, 0, 2}) send(count);
  sender_->flush();
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit full{static_cast<rlim_t>(FileDescriptor(eventfd(0, 0)).get()), usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &full), 0);
  receive(3);
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  send(3);
  sender_->flush();
  receive(4);
  EXPECT_EQ(counts_, (std::vector{-1, 0, -1, 3}));
}

// The test writes the peer's packets itself, so it decides where each read ends.
class ScriptedPeer : public testing::Test {
 protected:
  static constexpr FrameHeader chunk{.signature = {.call = 7}, .bytes = 100};

  ScriptedPeer() {
    Listener listener = listen_on_loopback(io_);
    auto [peer, own] = connect_sockets(io_, listener);
    peer_ = std::move(peer);
    stream_ = &end_.connection->add_stream(Stream(std::move(own)));
    for (End& channel : channels_) {
      const std::shared_ptr<ConnectionLink> link = end_.connection->open_channel();
      link->use_slots(geometry);
      link->write_message(ChannelRequest{});
      channel.link = link;
    }
  }

  std::string packet(std::size_t channel, PacketHeader header, std::string_view body) {
    header.sequence = ++last_sequence_;
    header.channel = 2 * (channel + 1);
    return packet_bytes(header, body);
  }

  /// The channel's frame with that number, which matches `chunk`, and is filled with `letter`.
  std::string frame(std::size_t channel, std::uint32_t number, char letter) {
    FrameHeader header = chunk;
    header.sequence = number;
    return packet(channel, {.frame = header}, std::string(chunk.bytes, letter));
  }

  /// Returns once the connection has read the bytes.
  void write(std::string_view bytes) {
    const std::uint64_t total = stream_->bytes_read() + peer_.send(asio::buffer(bytes));
    run_until(io_, [&] { return stream_->bytes_read() == total; });
  }

  void expect_chunk(std::uint64_t frames_seen) {
    channels_[0].link->outbox().borrower->expect(frames_seen, chunk,
                                                 reinterpret_cast<std::byte*>(place_.data()));
  }

  asio::io_context io_;
  Socket peer_{io_};
  ConnectionEnd end_{io_};
  const PacketStream* stream_ = nullptr;
  std::string place_ = std::string(chunk.bytes, '-');
  std::array<End, 2> channels_;
  std::uint64_t last_sequence_ = 0;
};

TEST_F(ScriptedPeer, EndsOnlyTheChannelOfAMalformedNotice) {
  for (End& channel : channels_) channel.link->start(channel);
  write(packet(0, {.kind = PacketKind::notice}, "[1,"));
  write(frame(0, 0, 'a'));
  write(frame(1, 0, 'b'));
  ASSERT_EQ(channels_[0].ends.size(), 1);
  EXPECT_EQ(channels_[0].ends[0].code(), ErrorCode::protocol);
  EXPECT_EQ(channels_[0].frames_seen, 0);
  EXPECT_EQ(channels_[1].frames_seen, 1);
  EXPECT_TRUE(channels_[1].ends.empty() && !end_.end);
}

TEST_F(ScriptedPeer, HasNothingMoreWrittenToAPlaceOnceItIsReclaimed) {
  channels_[0].link->start(channels_[0]);
  expect_chunk(0);
  const std::string bytes = frame(0, 0, 'a');
  write(bytes.substr(0, bytes.size() - 60));
  channels_[0].link->outbox().borrower->reclaim();
  write(bytes.substr(bytes.size() - 60));
  EXPECT_EQ(place_, std::string(40, 'a') + std::string(60, '-'));
  EXPECT_EQ(std::string_view(reinterpret_cast<const char*>(channels_[0].frames.at(0).payload), chunk.bytes),
            std::string(chunk.bytes, 'a'));
}

TEST_F(ScriptedPeer, FillsAPlaceOnlyOnceIfItIsExpectedAgainWhileItIsBeingFilled) {
  channels_[0].link->start(channels_[0]);
  expect_chunk(0);
  const std::string first = frame(0, 0, 'a');
  write(first.substr(0, first.size() - 1));
  expect_chunk(0);
  write(first.substr(first.size() - 1) + frame(0, 1, 'b'));
  EXPECT_EQ(place_, std::string(chunk.bytes, 'a'));
}

TEST_F(ScriptedPeer, PutsNoLaterFrameInThePlaceOfOneThatCameBeforeTheStart) {
  write(frame(0, 0, 'a'));
  write(packet(0, {.kind = PacketKind::credit}, ""));
  expect_chunk(0);
  channels_[0].link->start(channels_[0]);
  run_until(io_, [&] { return channels_[0].frames_seen == 1; });
  write(frame(0, 1, 'b'));
  EXPECT_EQ(place_, std::string(chunk.bytes, '-'));
}

// The address sanitizer reports it if `poll` goes on in a connection that has been destroyed.
TEST_F(ScriptedPeer, MayHaveItsConnectionDroppedByAHandlerInsideAPoll) {
  struct Dropper final : LinkObserver {
    void on_frame(Frame /*frame*/) override {}
    void on_credit() override {}
    void on_notice(Notice /*notice*/) override {}
    void on_end(const Error& /*cause*/) override { drop(); }

    std::function<void()> drop;
  } dropper;
  dropper.drop = [&] {
    for (End& channel : channels_) channel.link.reset();
    end_.connection.reset();
  };
  channels_[0].link->start(dropper);
  const std::weak_ptr<Connection> watched = end_.connection;
  SocketPoller& poller = *end_.connection;
  peer_.send(asio::buffer(packet_bytes({.acknowledged = 99, .kind = PacketKind::ack})));
  while (!watched.expired()) poller.poll();
  EXPECT_EQ(end_.end.value_or(Error(ErrorCode::internal, "")).code(), ErrorCode::protocol);
}

TEST_F(ScriptedPeer, HasNoMoreOfABacklogDeliveredOnceTheLinkIsDropped) {
  struct Dropper final : LinkObserver {
    void on_frame(Frame /*frame*/) override {
      EXPECT_TRUE(link);
      link.reset();
    }
    void on_credit() override {}
    void on_notice(Notice /*notice*/) override {}
    void on_end(const Error& cause) override { ADD_FAILURE() << cause.what(); }

    std::shared_ptr<Link> link;
  } dropper;
  write(frame(0, 0, 'a'));
  write(frame(0, 1, 'b'));
  dropper.link = std::move(channels_[0].link);
  dropper.link->start(dropper);
  run_until(io_, [&] { return !dropper.link; });
}

// A recycled packet still has the `stream` of its last use, which shows that it is not a new one.
TEST(PacketPools, RecycleANewSizeAfterABurstOfAnother) {
  PacketPool pool;
  std::vector<PacketPtr> burst(64);
  for (PacketPtr& packet : burst) packet = pool.make(PacketKind::frame, 1U << 20);
  burst.clear();
  pool.make(PacketKind::frame, 100)->stream = &pool;
  EXPECT_EQ(pool.make(PacketKind::frame, 100)->stream, &pool);
}

}  // namespace
}  // namespace troupe::test
