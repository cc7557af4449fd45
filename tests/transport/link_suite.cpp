#include "tests/transport/link_suite.hpp"

#include <unistd.h>

#include <random>

namespace troupe::test {

using namespace std::chrono_literals;

ChannelEnds SocketRig::connect_at(asio::io_context& io, const Endpoint& endpoint, Geometry slots) {
  Listener listener = listen(io, endpoint);
  auto [far, near] = connect_sockets(io, listener);
  // Make the sockets' buffers smaller than a frame, to cause partial writes and reads.
  for (Socket* socket : {&near, &far}) socket->set_option(Socket::send_buffer_size(16 << 10));
  near_socket_ = FileDescriptor(dup(near.native_handle()));
  near_end_ = std::make_unique<ConnectionEnd>(io);
  far_end_ = std::make_unique<ConnectionEnd>(io);
  near_end_->connection->add_stream(Stream(std::move(near)));
  far_end_->connection->add_stream(Stream(std::move(far)));
  return open_channel(io, *near_end_, *far_end_, slots);
}

void SocketRig::forge_packet(PacketHeader header, std::string_view body) {
  constexpr std::uint64_t first_channel = 3;
  near_end_->connection->abandon();
  header.sequence = ++last_sequence_;
  header.channel = first_channel;
  const std::string bytes = std::string(reinterpret_cast<const char*>(&header), sizeof header).append(body);
  for (std::string_view rest = bytes; !rest.empty(); far_end_->connection->poll()) {
    const ssize_t written = send(near_socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    ASSERT_TRUE(written > 0 || errno == EAGAIN);
    rest.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void SocketRig::forge_notice(std::uint32_t bytes, std::string_view text) {
  forge_packet({.kind = PacketKind::notice, .frame = {.signature = {}, .bytes = bytes}}, text);
}

void Links::SetUp() {
  Rig::Pair pair = rig_->connect(io_);
  if (!pair.near) GTEST_SKIP() << "this host cannot link over " << GetParam().name;
  own_peer_ = !pair.far;
  near_.link = std::move(pair.near);
  other_.link = std::move(pair.far);
  for (End* end : {&near_, &other_}) {
    if (end->link) end->link->start(*end);
  }
}

void Links::turn() {
  for (End* end : {&near_, &other_}) {
    if (end->link) end->turn();
  }
  io_.restart();
  io_.poll();
}

bool Links::turn_until(const std::function<bool()>& done) {
  for (const auto deadline = std::chrono::steady_clock::now() + 60s; !done(); turn()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

void Links::expect_refusal() {
  ASSERT_TRUE(turn_until([&] { return !other_.ends.empty(); }));
  EXPECT_EQ(other_.ends[0].code(), ErrorCode::protocol) << other_.ends[0].what();
}

TEST_P(Links, CreditIsUsedByPutAndComesBackOnlyWithRelease) {
  const FlowControl& flow_control = near_.link->flow_control();
  // The full frames go first, because a link may free the slots of small ones early, within its window.
  for (const std::uint32_t bytes : {geometry.slot_bytes, geometry.slot_bytes, 0U, 8193U}) {
    EXPECT_EQ(flow_control.credits(), geometry.send_depth - near_.sent);
    near_.put(bytes);
  }
  ASSERT_TRUE(turn_until([&] { return far().frames.size() == 4; }));
  for (int i = 0; i < 10; ++i) turn();
  EXPECT_EQ(flow_control.credits(), 0);
  far().check_and_release();
  ASSERT_TRUE(turn_until([&] { return flow_control.credits() > 0; }));
  EXPECT_EQ(flow_control.credits(), 1);
  near_.put(geometry.slot_bytes);
  ASSERT_TRUE(turn_until([&] { return far().frames.size() == 4; }));
  while (!far().frames.empty()) far().check_and_release();
}

TEST_P(Links, FramesOfAnySizeArriveWholeAndInOrderBothWays) {
  constexpr std::uint64_t frames = 3000;
  std::mt19937 random(1);
  const auto done = [&] {
    for (End* end : {&near_, &far()}) {
      for (auto puts = random() % 5;
           puts > 0 && end->sent < frames && end->link->flow_control().credits() > 0; --puts) {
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
  while (near_.link->flow_control().credits() > 0) near_.put(geometry.slot_bytes);
  const Fault fault{ErrorCode::aborted, std::string(100'000, 'x'), {3, 5}};
  near_.link->notify(fault);
  near_.link->notify(Goodbye{{.call = 9}});
  near_.link->flush();
  // Handle socket events before polling shared memory, so that the far end sees the notice before the frames.
  io_.poll();
  ASSERT_TRUE(turn_until([&] { return far().notices.size() == 2; }));
  EXPECT_EQ(far().notices[0].second, geometry.send_depth);
  EXPECT_EQ(std::get<Fault>(far().notices[0].first).what, fault.what);
  EXPECT_EQ(std::get<Fault>(far().notices[0].first).culprits, fault.culprits);
  EXPECT_EQ(std::get<Goodbye>(far().notices[1].first).last.call, 9);
}

TEST_P(Links, CloseDeliversWhatWasSentAndEndsBothEndsOnce) {
  while (near_.link->flow_control().credits() > 0) near_.put(geometry.slot_bytes);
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

TEST_P(ForgedFrames, RefuseAFrameLargerThanASlot) {
  rig_->forge({.signature = {}, .bytes = geometry.slot_bytes + 1}, 0);
  expect_refusal();
  EXPECT_EQ(other_.frames_seen, 0);
}

TEST_P(ForgedFrames, RefuseAFrameOutOfSequence) {
  rig_->forge({.signature = {}, .sequence = 1}, 0);
  expect_refusal();
  EXPECT_EQ(other_.frames_seen, 0);
}

TEST_P(ForgedFrames, RefuseCreditForFramesNeverSent) {
  rig_->forge({.signature = {}, .freed = 1}, 0);
  expect_refusal();
}

TEST_P(ForgedFrames, RefuseAFrameSentWithoutCredit) {
  const std::uint32_t allowed = rig_->max_empty_frames();
  for (std::uint32_t i = 0; i < allowed; ++i) {
    rig_->forge({.signature = {}, .sequence = i}, i);
    ASSERT_TRUE(turn_until([&] { return other_.frames_seen > i || !other_.ends.empty(); }));
    ASSERT_TRUE(other_.ends.empty()) << other_.ends[0].what();
  }
  rig_->forge({.signature = {}, .sequence = allowed}, allowed);
  expect_refusal();
  EXPECT_EQ(other_.frames_seen, allowed);
}

TEST_P(ForgedNotices, RefuseAnOversizedNotice) {
  rig_->forge_notice(~0U, "");
  expect_refusal();
}

TEST_P(ForgedNotices, RefuseAMalformedNotice) {
  const std::string text = R"([1,{"code":"x"}])";
  rig_->forge_notice(static_cast<std::uint32_t>(text.size()), text);
  expect_refusal();
  EXPECT_TRUE(other_.notices.empty());
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(ForgedFrames);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(ForgedNotices);

}  // namespace troupe::test
