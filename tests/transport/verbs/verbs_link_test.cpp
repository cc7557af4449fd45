// Runs the link suites over RDMA, and tests what only an RDMA link can do. These tests need an RDMA device.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include "tests/support/errors.hpp"
#include "tests/transport/link_suite.hpp"
#include "transport/verbs/verbs_link.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using enum RemoteCopy::Direction;

class VerbsRig final : public SocketRig {
 public:
  /// With `cramped`, the device has queues small enough to overflow, and a maximum message size below a
  /// frame's.
  explicit VerbsRig(bool cramped) : source_(verbs::choose_local_port(ports(), {}, {})) {
    if (cramped) source_.port.limits = {IBV_MTU_1024, 20'000, 3, 6, 1, 1};
  }

  Pair connect(asio::io_context& io) override {
    auto [dialler, accepted] = connect_at(io, asio::ip::tcp::endpoint(asio::ip::address_v4::loopback(), 0));
    auto near = std::make_unique<verbs::QueuePair>(open_device(), source_, geometry);
    auto far = std::make_unique<verbs::QueuePair>(open_device(), source_, geometry);
    near->connect(far->local_info(), {});
    far->connect(near->local_info(), {.device = "", .traffic_class = 96, .service_level = 3});
    near_ = near.get();
    return {verbs::make_link(io, dialler, std::move(near)), verbs::make_link(io, accepted, std::move(far))};
  }

  void forge(const FrameHeader& header, std::uint32_t position) override {
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(&header), sizeof header, 0};
    ibv_send_wr request{};
    request.sg_list = &piece;
    request.num_sge = 1;
    request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request.send_flags = IBV_SEND_INLINE;
    const RemoteAddress inbox = near_->peer_inbox();
    request.wr.rdma = {inbox.address + near_->slots().header_at(position % geometry.send_depth), inbox.key};
    near_->post(request);
  }

  [[nodiscard]] std::shared_ptr<verbs::Device> open_device() const {
    return std::make_shared<verbs::Device>(source_.port.device);
  }

 private:
  static const std::vector<verbs::DevicePort>& ports() {
    static const std::vector<verbs::DevicePort> found = verbs::list_ports();
    return found;
  }

  verbs::PortAndGid source_;
  verbs::QueuePair* near_ = nullptr;
};

std::shared_ptr<WindowMemory> window_of(std::uint64_t id, std::size_t bytes) {
  auto window = std::make_shared<WindowMemory>(id, bytes);
  std::ranges::copy(End::payload(id, bytes), window->data());
  return window;
}

bool holds(const std::byte* data, std::uint64_t id, std::size_t bytes) {
  return std::vector(data, data + bytes) == End::payload(id, bytes);
}

LocalAddress start_of(const std::shared_ptr<WindowMemory>& window) { return {window->id(), window->data()}; }

class RdmaLinks : public Links {
 protected:
  /// Exposes a window, and returns the address at which the other end can reach it.
  RemoteAddress expose(End& owner, const std::shared_ptr<WindowMemory>& window) {
    End& peer = &owner == &near_ ? other_ : near_;
    peer.notices.clear();
    owner.link->expose(window);
    EXPECT_TRUE(turn_until([&] { return !peer.notices.empty(); }));
    const auto exposed = std::get<WindowExposed>(peer.notices.at(0).first);
    peer.notices.clear();
    EXPECT_EQ(std::tuple(exposed.window, exposed.bytes, exposed.direct),
              std::tuple(window->id(), window->bytes(), true));
    return {exposed.address, exposed.key};
  }

  void copy_and_wait(RemoteCopy::Direction way, LocalAddress near, RemoteAddress far, std::size_t bytes) {
    const std::uint64_t count = near_.copied + 1;
    near_.link->copy({way, near, far, bytes, true});
    ASSERT_TRUE(turn_until([&] { return near_.copied == count || !near_.ends.empty(); }));
    ASSERT_TRUE(near_.ends.empty()) << near_.ends[0].what();
  }

  void turn_for(std::chrono::milliseconds time) {
    const auto end = std::chrono::steady_clock::now() + time;
    turn_until([&] { return std::chrono::steady_clock::now() > end; });
  }
};

TEST_P(RdmaLinks, CopyMoreThanTheLargestMessageBothWays) {
  constexpr std::size_t bytes = (9U << 20) + 3;
  const auto mine = window_of(1, bytes);
  const auto theirs = std::make_shared<WindowMemory>(2, bytes);
  expose(near_, mine);
  const RemoteAddress far = expose(other_, theirs);
  near_.link->copy({write, start_of(mine), far, bytes, false});
  near_.put(0);
  ASSERT_TRUE(turn_until([&] { return other_.frames_seen == 1; }));
  EXPECT_TRUE(holds(theirs->data(), 1, bytes)) << "a write lands before a later frame";
  EXPECT_EQ(near_.copied, 0);
  std::fill_n(mine->data(), bytes, std::byte{});
  copy_and_wait(read, start_of(mine), far, bytes);
  EXPECT_TRUE(holds(mine->data(), 1, bytes));
}

TEST_P(RdmaLinks, CopyToAndFromTheOutboxAndNothingAtAll) {
  const auto theirs = window_of(2, 5000);
  const RemoteAddress far = expose(other_, theirs);
  const LocalAddress slot{0, near_.link->outbox().first_slot};
  copy_and_wait(read, slot, far, 5000);
  EXPECT_TRUE(holds(slot.data, 2, 5000));
  copy_and_wait(write, slot, {far.address + 4000, far.key}, 10);
  EXPECT_TRUE(holds(theirs->data() + 4000, 2, 10));
  const auto empty = window_of(3, 0);
  copy_and_wait(read, slot, expose(other_, empty), 0);
  EXPECT_EQ(near_.copied, 3);
}

TEST_P(RdmaLinks, KeepTheOrderOfMoreCopiesThanTheSendQueueHolds) {
  constexpr std::size_t count = 300;
  const auto mine = std::make_shared<WindowMemory>(1, count);
  const auto theirs = window_of(2, count);
  expose(near_, mine);
  const RemoteAddress far = expose(other_, theirs);
  // Each write sends the byte that the read before it fetches, one place to the left.
  for (std::size_t i = 1; i < count; ++i) {
    near_.link->copy({read, {1, mine->data() + i}, {far.address + i, far.key}, 1, false});
    near_.link->copy({write, {1, mine->data() + i}, {far.address + i - 1, far.key}, 1, true});
  }
  ASSERT_TRUE(turn_until([&] { return near_.copied == count - 1; }));
  const std::vector<std::byte> before = End::payload(2, count);
  EXPECT_TRUE(std::equal(before.begin() + 1, before.end(), theirs->data()));
}

TEST_P(RdmaLinks, PutFromAWindowAndReturnUrgentCreditWithoutSleeping) {
  for (const std::uint32_t bytes : {geometry.slot_bytes, 7U, 0U}) {
    const auto mine = std::make_shared<WindowMemory>(near_.sent + 1, bytes);
    std::ranges::copy(End::payload(near_.sent, bytes), mine->data());
    expose(near_, mine);
    near_.link->put_from({.signature = {.call = near_.sent++, .count = bytes}, .bytes = bytes, .urgent = 1},
                         start_of(mine));
    ASSERT_TRUE(turn_until([&] { return !other_.frames.empty(); }));
    other_.check_and_release();
    other_.link->flush();
    const auto deadline = std::chrono::steady_clock::now() + 20s;
    while (near_.link->flow_control().freed() < near_.sent && std::chrono::steady_clock::now() < deadline)
      near_.link->poll();
    EXPECT_EQ(near_.link->flow_control().freed(), near_.sent);
  }
}

TEST_P(RdmaLinks, DeliverANoticeAfterEarlierCredit) {
  near_.put(1);
  ASSERT_TRUE(turn_until([&] { return !other_.frames.empty(); }));
  other_.check_and_release();
  other_.link->notify(CallConfirmed{});
  while (near_.notices.empty()) ASSERT_EQ(io_.run_one_for(20s), 1);
  EXPECT_EQ(near_.link->flow_control().freed(), 1);
}

TEST_P(RdmaLinks, RefuseMemoryThatIsNotTheirs) {
  const auto mine = window_of(1, 100);
  const auto copy = [&](std::size_t bytes) { near_.link->copy({write, start_of(mine), {}, bytes, false}); };
  EXPECT_TRUE(fails([&] { copy(1); }, ErrorCode::internal));
  expose(near_, mine);
  EXPECT_TRUE(fails([&] { copy(101); }, ErrorCode::internal));
}

TEST_P(RdmaLinks, HoldAWithdrawnWindowUntilItsWorkIsDone) {
  constexpr std::size_t bytes = 1U << 20;
  auto mine = window_of(1, bytes);
  const auto theirs = std::make_shared<WindowMemory>(2, bytes);
  expose(near_, mine);
  near_.link->copy({write, start_of(mine), expose(other_, theirs), bytes, false});
  const std::weak_ptr<WindowMemory> watched = std::exchange(mine, nullptr);
  near_.link->withdraw(1);
  EXPECT_FALSE(watched.expired());
  ASSERT_TRUE(turn_until([&] { return watched.expired(); }));
  EXPECT_TRUE(holds(theirs->data(), 1, bytes));
  EXPECT_TRUE(other_.notices.empty());
}

TEST_P(RdmaLinks, ReadNewBytesFromANewWindowAtAnOldAddress) {
  constexpr std::size_t bytes = 50'000;
  const LocalAddress slot{0, near_.link->outbox().first_slot};
  std::set<std::uint64_t> addresses;
  for (std::uint64_t id = 1; id <= 4; ++id) {
    const RemoteAddress far = expose(other_, window_of(id, bytes));
    addresses.insert(far.address);
    copy_and_wait(read, slot, far, bytes);
    EXPECT_TRUE(holds(slot.data, id, bytes));
    other_.link->withdraw(id);
  }
  EXPECT_LT(addresses.size(), 4) << "no address came twice, so this showed nothing";
}

TEST_P(RdmaLinks, NameTheStatusOfAWriteToAWithdrawnWindow) {
  const auto theirs = window_of(2, 100);
  const RemoteAddress far = expose(other_, theirs);
  other_.link->withdraw(2);
  near_.link->copy({write, {0, near_.link->outbox().first_slot}, far, 100, true});
  ASSERT_TRUE(turn_until([&] { return !near_.ends.empty(); }));
  EXPECT_THAT(near_.ends[0].what(), HasSubstr("remote access error"));
  EXPECT_EQ(near_.copied, 0);
  EXPECT_TRUE(holds(theirs->data(), 2, 100));
}

TEST_P(RdmaLinks, CarryOnlyNoticesOnceSevered) {
  const auto mine = window_of(1, 5000);
  const auto theirs = window_of(2, 5000);
  const RemoteAddress far_of_mine = expose(near_, mine);
  const RemoteAddress far_of_theirs = expose(other_, theirs);
  near_.link->revoke_access();
  near_.link->notify(Fault{ErrorCode::aborted, "gave up", {0}});
  near_.link->copy({write, start_of(mine), far_of_theirs, 5000, true});
  near_.put(1);
  // The other end acts before it has received the fault.
  other_.link->copy({write, start_of(theirs), far_of_mine, 5000, true});
  other_.put(1);
  other_.link->notify(Goodbye{});
  ASSERT_TRUE(turn_until([&] { return !near_.notices.empty() && !other_.notices.empty(); }));
  turn_for(300ms);
  EXPECT_EQ(std::get<Fault>(other_.notices.at(0).first).what, "gave up");
  EXPECT_TRUE(holds(mine->data(), 1, 5000) && holds(theirs->data(), 2, 5000));
  for (const End* end : {&near_, &other_}) {
    EXPECT_EQ(end->frames_seen + end->copied + end->ends.size(), 0);
  }
  near_.link->close(20s);
  EXPECT_TRUE(turn_until([&] { return !near_.ends.empty() && !other_.ends.empty(); }));
}

TEST_P(RdmaLinks, OutliveAChildThatDestroysItsCopies) {
  const auto theirs = window_of(2, 100);
  const RemoteAddress far = expose(other_, theirs);
  const pid_t child = fork();
  if (child == 0) {
    near_.link.reset();
    other_.link.reset();
    _exit(0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  // The outbox is private memory, so after a fork, copy-on-write could move it away from the pages that the
  // device has registered.
  near_.put(geometry.slot_bytes);
  ASSERT_TRUE(turn_until([&] { return !other_.frames.empty(); }));
  other_.check_and_release();
  copy_and_wait(read, {0, near_.link->outbox().first_slot}, far, 100);
  EXPECT_TRUE(holds(near_.link->outbox().first_slot, 2, 100));
}

TEST(RdmaDevice, RegistersAWindowOnceForAllLinks) {
  const auto device = VerbsRig(false).open_device();
  const auto window = window_of(1, 100);
  const auto region = device->register_memory(window);
  EXPECT_EQ(device->register_memory(window), region);
  EXPECT_NE(device->register_memory(window_of(1, 100))->remote_key(), region->remote_key());
}

RigKind roomy() { return rig_kind<VerbsRig>("verbs", false); }
RigKind cramped() { return rig_kind<VerbsRig>("cramped_verbs", true); }

TROUPE_OVER_RIGS(Links, roomy(), cramped());
TROUPE_OVER_RIGS(PeerLinks, roomy(), cramped());
TROUPE_OVER_RIGS(RdmaLinks, roomy(), cramped());
TROUPE_OVER_RIGS(ForgedFrames, roomy());
TROUPE_OVER_RIGS(ForgedNotices, roomy());

}  // namespace
}  // namespace troupe::test
