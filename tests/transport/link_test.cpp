// One suite for every kind of link. A single thread plays both ends.
#include "transport/shm/ring.hpp"
#include "transport/shm/shm_link.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <asio/write.hpp>
#include <cstring>
#include <deque>
#include <random>

#include "tests/support/errors.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

constexpr Geometry geometry{4, 4, 64U << 10};

struct End final : LinkObserver {
  void on_frame(Frame frame) override {
    frames.push_back(frame);
    ++frames_seen;
  }
  void on_credit() override {}
  void on_notice(Notice notice) override { notices.emplace_back(std::move(notice), frames_seen); }
  void on_end(const Error& cause) override { ends.push_back(cause); }

  // The payload follows from the frame's number.
  static std::vector<std::byte> payload(std::uint64_t number, std::size_t bytes) {
    std::vector<std::byte> made(bytes);
    for (std::size_t i = 0; i < bytes; ++i) made[i] = static_cast<std::byte>(number * 131 + i + i / 251);
    return made;
  }

  void put(std::uint32_t bytes) {
    const Outbox outbox = link->outbox();
    std::ranges::copy(payload(sent, bytes),
                      outbox.first_slot + sent % outbox.geometry.send_depth * outbox.stride);
    link->put({.signature = {.call = sent++, .count = bytes}, .bytes = bytes});
  }

  void check_and_release() {
    const Frame frame = frames.at(0);
    frames.pop_front();
    EXPECT_EQ(frame.header->signature.call, taken);
    EXPECT_EQ(frame.header->signature.count, frame.header->bytes);
    EXPECT_TRUE(std::vector(frame.payload, frame.payload + frame.header->bytes) ==
                payload(taken, frame.header->bytes))
        << "frame " << taken;
    ++taken;
    link->release();
  }

  std::shared_ptr<Link> link;
  std::uint64_t sent = 0;
  std::uint64_t taken = 0;
  std::size_t frames_seen = 0;
  std::deque<Frame> frames;
  /// Each with the number of frames that came before it.
  std::vector<std::pair<Notice, std::size_t>> notices;
  std::vector<Error> ends;
};

class Links : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "loopback") {
      near_.link = make_loopback_link(geometry);
    } else if (GetParam() == "shm") {
      link_by_memory();
    } else if (!link_by_tcp(GetParam() == "ipv4" ? "127.0.0.1" : "::1")) {
      GTEST_SKIP() << "this host has no loopback address of that family";
    }
    for (End* end : {&near_, &other_}) {
      if (end->link) end->link->start(*end);
    }
  }

  End& far() { return GetParam() == "loopback" ? near_ : other_; }

  // What a loop does before it sleeps, without the sleep.
  void turn() {
    for (End* end : {&near_, &other_}) {
      if (!end->link) continue;
      end->link->flush();
      end->link->arm();
      end->link->poll();
      end->link->disarm();
    }
    io_.restart();
    io_.poll();
  }

  bool turn_until(const std::function<bool()>& done) {
    for (const auto deadline = std::chrono::steady_clock::now() + 20s; !done(); turn()) {
      if (std::chrono::steady_clock::now() > deadline) return false;
    }
    return true;
  }

  void expect_refusal() {
    ASSERT_TRUE(turn_until([&] { return !other_.ends.empty(); }));
    EXPECT_EQ(other_.ends[0].code(), ErrorCode::protocol) << other_.ends[0].what();
  }

  /// Delivers a header as it is, past the near end's ledger.
  void forge(const FrameHeader& header, std::uint32_t position = 0) {
    if (GetParam() != "shm") {
      write_raw(&header, sizeof header);
      return;
    }
    shm::SlotHead& head = shm::Ring(memory_.get(), geometry.slot_bytes).head(position % geometry.send_depth);
    head.header = header;
    head.ready = position + 1;
  }

  void write_raw(const void* data, std::size_t bytes) const {
    ASSERT_EQ(write(near_socket_, data, bytes), bytes);
  }

  asio::io_context io_;
  shm::LocalPeers near_peers_{io_};
  shm::LocalPeers far_peers_{io_};
  End near_;
  End other_;

 private:
  std::pair<Socket, Socket> connect_at(const Endpoint& endpoint) {
    Listener listener = listen(io_, endpoint);
    Socket dialler(io_);
    Socket accepted(io_);
    dialler.connect(listener.local_endpoint());
    listener.accept(accepted);
    near_socket_ = dialler.native_handle();
    return {std::move(dialler), std::move(accepted)};
  }

  bool link_by_tcp(const char* ip) {
    const Endpoint endpoint = asio::ip::tcp::endpoint(asio::ip::make_address(ip), 0);
    if (error_of([&] { listen(io_, endpoint); })) return false;
    auto [dialler, accepted] = connect_at(endpoint);
    for (Socket* socket : {&dialler, &accepted}) {
      socket->set_option(asio::ip::tcp::no_delay(true));
      // Smaller than a frame, so that writes and reads are cut short.
      socket->set_option(Socket::send_buffer_size(16 << 10));
    }
    near_.link = std::make_shared<SocketLink>(std::move(dialler), geometry);
    other_.link = std::make_shared<SocketLink>(std::move(accepted), geometry);
    return true;
  }

  void link_by_memory() {
    auto [dialler, accepted] = connect_at(local_endpoint("troupe-test-" + random_token()));
    const Descriptor rings = shm::create_rings(geometry);
    memory_ = shm::map_rings(rings, geometry);
    near_peers_.send_handles(dialler, {});
    far_peers_.send_handles(accepted, {});
    launch(io_, adopt(std::move(dialler), rings, shm::Side::dialler, near_peers_, near_), rethrow);
    launch(io_, adopt(std::move(accepted), rings, shm::Side::listener, far_peers_, other_), rethrow);
    while (!near_.link || !other_.link) io_.run_one();
  }

  static Async<> adopt(Socket socket, const Descriptor& rings, shm::Side side, shm::LocalPeers& peers,
                       End& end) {
    shm::Handles handles = co_await shm::receive_handles(socket);
    end.link = shm::make_link(std::move(socket), shm::map_rings(rings, geometry), geometry, side,
                              peers.peer(0, handles));
  }

  static void rethrow(const std::exception_ptr& thrown) {
    if (thrown) std::rethrow_exception(thrown);
  }

  Mapping memory_;
  int near_socket_ = -1;
};

TEST_P(Links, CreditIsUsedByPutAndComesBackOnlyWithRelease) {
  const Ledger& ledger = near_.link->ledger();
  for (const std::uint32_t bytes : {0U, 1U, geometry.slot_bytes, 8193U}) {
    EXPECT_EQ(ledger.credits(), geometry.send_depth - near_.sent);
    near_.put(bytes);
  }
  ASSERT_TRUE(turn_until([&] { return far().frames.size() == 4; }));
  for (int i = 0; i < 10; ++i) turn();
  EXPECT_EQ(ledger.credits(), 0);
  far().check_and_release();
  ASSERT_TRUE(turn_until([&] { return ledger.credits() > 0; }));
  EXPECT_EQ(ledger.credits(), 1);
  near_.put(geometry.slot_bytes);
  ASSERT_TRUE(turn_until([&] { return far().frames.size() == 4; }));
  while (!far().frames.empty()) far().check_and_release();
}

TEST_P(Links, FramesOfAnySizeArriveWholeAndInOrderBothWays) {
  constexpr std::uint64_t frames = 3000;
  std::mt19937 random(1);
  const auto done = [&] {
    for (End* end : {&near_, &far()}) {
      for (auto puts = random() % 5; puts > 0 && end->sent < frames && end->link->ledger().credits() > 0;
           --puts) {
        end->put(static_cast<std::uint32_t>(random() % (geometry.slot_bytes + 1) >> random() % 14));
      }
      for (auto takes = random() % 4; takes > 0 && !end->frames.empty(); --takes) end->check_and_release();
    }
    return HasFailure() || (near_.taken == frames && far().taken == frames);
  };
  EXPECT_TRUE(turn_until(done));
  EXPECT_TRUE(near_.ends.empty() && far().ends.empty());
}

TEST_P(Links, ANoticeFollowsEarlierFramesAndNeedsNoCredit) {
  while (near_.link->ledger().credits() > 0) near_.put(geometry.slot_bytes);
  const Fault fault{ErrorCode::aborted, std::string(100'000, 'x'), {3, 5}};
  near_.link->notify(fault);
  near_.link->notify(Goodbye{{.call = 9}});
  near_.link->flush();
  // Before any look at memory, so that the notice is what the far end hears of first.
  io_.poll();
  ASSERT_TRUE(turn_until([&] { return far().notices.size() == 2; }));
  EXPECT_EQ(far().notices[0].second, geometry.send_depth);
  EXPECT_EQ(std::get<Fault>(far().notices[0].first).what, fault.what);
  EXPECT_EQ(std::get<Fault>(far().notices[0].first).culprits, fault.culprits);
  EXPECT_EQ(std::get<Goodbye>(far().notices[1].first).last.call, 9);
}

TEST_P(Links, CloseDeliversWhatWasSentAndEndsBothEndsOnce) {
  while (near_.link->ledger().credits() > 0) near_.put(geometry.slot_bytes);
  near_.link->notify(Goodbye{});
  near_.link->close(20s);
  ASSERT_TRUE(turn_until([&] { return !near_.ends.empty() && !far().ends.empty(); }));
  for (int i = 0; i < 10; ++i) turn();
  EXPECT_EQ(near_.ends.size(), 1);
  EXPECT_EQ(far().ends.size(), 1);
  EXPECT_EQ(near_.ends[0].code(), ErrorCode::closed);
  EXPECT_EQ(far().notices.size(), 1);
  ASSERT_EQ(far().frames.size(), geometry.send_depth);
  while (!far().frames.empty()) far().check_and_release();
}

INSTANTIATE_TEST_SUITE_P(Over, Links, testing::Values("shm", "ipv4", "ipv6", "loopback"),
                         [](const auto& each) { return each.param; });

using PeerLinks = Links;

TEST_P(PeerLinks, EndAfterTheLastFrameWhenThePeerVanishes) {
  near_.put(100);
  near_.link->flush();
  near_.link.reset();
  ASSERT_TRUE(turn_until([&] { return !other_.ends.empty(); }));
  EXPECT_EQ(other_.ends[0].code(), ErrorCode::peer_lost);
  other_.check_and_release();
}

TEST_P(PeerLinks, WakeASleepingReader) {
  turn();
  other_.link->arm();
  near_.put(1);
  near_.link->flush();
  EXPECT_EQ(io_.run_one_for(10s), 1);
}

TEST_P(PeerLinks, RefuseAFrameLargerThanASlot) {
  forge({.signature = {}, .bytes = geometry.slot_bytes + 1});
  expect_refusal();
  EXPECT_EQ(other_.frames_seen, 0);
}

TEST_P(PeerLinks, RefuseAFrameThatRunsPastItsSlot) {
  forge({.signature = {}, .bytes = geometry.slot_bytes, .line = 1});
  expect_refusal();
  EXPECT_EQ(other_.frames_seen, 0);
}

TEST_P(PeerLinks, RefuseAFrameOutOfSequence) {
  forge({.signature = {}, .sequence = 1});
  expect_refusal();
  EXPECT_EQ(other_.frames_seen, 0);
}

TEST_P(PeerLinks, RefuseCreditForFramesNeverSent) {
  forge({.signature = {}, .freed = 1});
  expect_refusal();
}

TEST_P(PeerLinks, RefuseAFrameSentWithoutCredit) {
  for (std::uint32_t i = 0; i < geometry.send_depth; ++i) forge({.signature = {}, .sequence = i}, i);
  ASSERT_TRUE(turn_until([&] { return other_.frames_seen == geometry.send_depth; }));
  forge({.signature = {}, .sequence = geometry.send_depth}, geometry.send_depth);
  expect_refusal();
  EXPECT_EQ(other_.frames_seen, geometry.send_depth);
}

TEST_P(PeerLinks, RefuseAnOversizedNotice) {
  const FrameHeader header{.signature = {}, .bytes = ~0U, .kind = FrameKind::notice};
  write_raw(&header, sizeof header);
  expect_refusal();
}

TEST_P(PeerLinks, RefuseAMalformedNotice) {
  const std::string text = R"([1,{"code":"x"}])";
  const FrameHeader header{
      .signature = {}, .bytes = static_cast<std::uint32_t>(text.size()), .kind = FrameKind::notice};
  write_raw(&header, sizeof header);
  write_raw(text.data(), text.size());
  expect_refusal();
  EXPECT_TRUE(other_.notices.empty());
}

INSTANTIATE_TEST_SUITE_P(Over, PeerLinks, testing::Values("shm", "ipv4", "ipv6"),
                         [](const auto& each) { return each.param; });

TEST(Rings, CannotBeShrunkAndAreRefusedUnsealedOrTooSmall) {
  const Descriptor sealed = shm::create_rings(geometry);
  EXPECT_NE(ftruncate(sealed.get(), 0), 0);
  EXPECT_TRUE(fails([&] { shm::map_rings(sealed, {8, 8, geometry.slot_bytes}); }, ErrorCode::protocol));
  const Descriptor unsealed(memfd_create("test", MFD_ALLOW_SEALING));
  ASSERT_EQ(ftruncate(unsealed.get(), static_cast<off_t>(shm::rings_bytes(geometry))), 0);
  EXPECT_TRUE(fails([&] { shm::map_rings(unsealed, geometry); }, ErrorCode::protocol));
}

}  // namespace
}  // namespace troupe::test
