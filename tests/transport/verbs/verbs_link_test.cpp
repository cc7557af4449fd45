// Runs the link suites over an RDMA link, and tests what only such a link can do. The rig "verbs" needs an
// RDMA device. The rig "fallback" has no queue pair, as during an outage, and runs anywhere.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include "platform/os/window_memory.hpp"
#include "tests/support/errors.hpp"
#include "tests/transport/link_suite.hpp"
#include "transport/rdma/rdma_link.hpp"
#include "transport/verbs/rdma_supervisor.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;
using enum RemoteCopy::Direction;

class RdmaRig final : public SocketRig {
 public:
  explicit RdmaRig(bool has_queue_pair) : has_queue_pair_(has_queue_pair) {}

  Pair connect(asio::io_context& io) override {
    auto [near, far] = connect_at(io, asio::ip::tcp::endpoint(asio::ip::address_v4::loopback(), 0));
    const auto leader = supervise(io, near->connection(), {.rank = 0, .peer = 1});
    const auto follower = supervise(
        io, far->connection(), {.rank = 1, .peer = 0, .settings = {.traffic_class = 96, .service_level = 3}});
    if (has_queue_pair_) {
      follower->start();
      run_until(io, [one = near, other = far] {
        return one->connection().uses_rdma() && other->connection().uses_rdma();
      });
    }
    auto near_slots = std::make_unique<RdmaSlots>(leader->regions(), geometry);
    auto far_slots = std::make_unique<RdmaSlots>(follower->regions(), geometry);
    const std::uint32_t near_inbox = near_slots->inbox.id();
    const std::uint32_t far_inbox = far_slots->inbox.id();
    return {make_rdma_link(near, std::move(near_slots), far_inbox, std::make_shared<WindowRegions>()),
            make_rdma_link(far, std::move(far_slots), near_inbox, std::make_shared<WindowRegions>())};
  }

  void forge(const FrameHeader& header, std::uint32_t /*position*/) override {
    forge_packet({.kind = PacketKind::slot, .frame = header}, std::string(header.bytes, 'x'));
  }

  using SocketRig::forge_packet;

 private:
  std::shared_ptr<verbs::RdmaSupervisor> supervise(asio::io_context& io, Connection& connection,
                                                   const verbs::RdmaSupervisor::Options& options) const {
    const auto devices = std::make_shared<verbs::DeviceSet>(io);
    if (has_queue_pair_) devices->open();
    return verbs::RdmaSupervisor::of(io, connection, devices, options);
  }

  bool has_queue_pair_;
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
  /// Exposes a window, and returns the place at which the other end can reach it.
  RemotePlace expose(End& owner, const std::shared_ptr<WindowMemory>& window) {
    End& peer = &owner == &near_ ? other_ : near_;
    peer.notices.clear();
    owner.link->expose(window);
    EXPECT_TRUE(turn_until([&] { return !peer.notices.empty(); }));
    const auto exposed = std::get<WindowExposed>(peer.notices.at(0).first);
    peer.notices.clear();
    EXPECT_EQ(std::tuple(exposed.window, exposed.bytes, exposed.direct),
              std::tuple(window->id(), window->bytes(), true));
    return {exposed.region, 0};
  }

  void copy_and_wait(RemoteCopy::Direction way, LocalAddress near, RemotePlace far, std::size_t bytes) {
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

TEST_P(RdmaLinks, CopyMoreThanMayBeUnacknowledgedBothWays) {
  constexpr std::size_t bytes = (33U << 20) + 3;
  const auto mine = window_of(1, bytes);
  const auto theirs = std::make_shared<WindowMemory>(2, bytes);
  expose(near_, mine);
  const RemotePlace far = expose(other_, theirs);
  near_.link->copy({write, start_of(mine), far, bytes, false});
  near_.put(0);
  ASSERT_TRUE(turn_until([&] { return other_.frames_seen == 1; }));
  EXPECT_TRUE(holds(theirs->data(), 1, bytes)) << "a write lands before a later frame";
  EXPECT_EQ(near_.copied, 0);
  std::fill_n(mine->data(), bytes, std::byte{});
  copy_and_wait(read, start_of(mine), far, bytes);
  EXPECT_TRUE(holds(mine->data(), 1, bytes));
}

TEST_P(RdmaLinks, CopyFromTheOutboxAndNothingAtAll) {
  const auto theirs = window_of(2, 9000);
  const RemotePlace far = expose(other_, theirs);
  const LocalAddress slot{0, near_.link->outbox().first_slot};
  std::ranges::copy(End::payload(7, 5000), slot.data);
  copy_and_wait(write, slot, {far.region, 4000}, 5000);
  EXPECT_TRUE(holds(theirs->data(), 2, 4000) && holds(theirs->data() + 4000, 7, 5000));
  copy_and_wait(write, slot, expose(other_, window_of(3, 0)), 0);
  EXPECT_EQ(near_.copied, 2);
}

// A small body is copied into place only when its packet is delivered, and a large one could land before
// that.
TEST_P(RdmaLinks, KeepTheOrderOfCopiesToOnePlace) {
  constexpr std::size_t large = 20'000;
  const auto source = window_of(1, 2 * large);
  const auto target = std::make_shared<WindowMemory>(2, large);
  for (const RemoteCopy::Direction way : {write, read}) {
    const RemotePlace mine = expose(near_, way == write ? source : target);
    const RemotePlace far = expose(other_, way == write ? target : source);
    const auto copy = [&](std::size_t from, std::size_t bytes) {
      near_.link->copy(way == write ? RemoteCopy{write, {1, source->data() + from}, far, bytes, true}
                                    : RemoteCopy{read, start_of(target), {far.region, from}, bytes, true});
    };
    EXPECT_NE(mine.region, 0);
    std::fill_n(target->data(), large, std::byte{});
    const std::uint64_t count = near_.copied + 200;
    for (int round = 0; round < 100; ++round) {
      copy(large, 100);
      copy(0, large);
    }
    ASSERT_TRUE(turn_until([&] { return near_.copied == count; }));
    EXPECT_TRUE(holds(target->data(), 1, large));
  }
}

TEST_P(RdmaLinks, FinishAWriteOnlyWhenThePeersProcessHasSeenIt) {
  const auto mine = window_of(1, 5000);
  expose(near_, mine);
  near_.link->copy({write, start_of(mine), expose(other_, window_of(2, 5000)), 5000, true});
  for (const auto end = deadline_after(200ms); Clock::now() < end;) near_.turn();
  EXPECT_EQ(near_.copied, 0);
  EXPECT_TRUE(turn_until([&] { return near_.copied == 1; }));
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
    while (near_.link->flow_control().freed() < near_.sent && std::chrono::steady_clock::now() < deadline) {
      io_.restart();
      io_.poll();
    }
    EXPECT_EQ(near_.link->flow_control().freed(), near_.sent);
  }
}

TEST_P(RdmaLinks, DeliverANoticeAfterEarlierCredit) {
  near_.put(1);
  ASSERT_TRUE(turn_until([&] { return !other_.frames.empty(); }));
  other_.check_and_release();
  other_.link->notify(CallConfirmed{});
  other_.link->flush();
  run_until(io_, [&] { return !near_.notices.empty(); });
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
  const auto mine = window_of(9, bytes);
  expose(near_, mine);
  std::set<const std::byte*> addresses;
  for (std::uint64_t id = 1; id <= 4; ++id) {
    auto theirs = window_of(id, bytes);
    addresses.insert(theirs->data());
    copy_and_wait(read, start_of(mine), expose(other_, theirs), bytes);
    EXPECT_TRUE(holds(mine->data(), id, bytes));
    const std::weak_ptr<WindowMemory> watched = std::exchange(theirs, nullptr);
    other_.link->withdraw(id);
    // The peer keeps what it has sent from the window until some packet acknowledges that.
    near_.link->notify(WindowAttached{id, false});
    ASSERT_TRUE(turn_until([&] { return watched.expired(); }));
  }
  EXPECT_LT(addresses.size(), 4) << "no address came twice, so this showed nothing";
}

TEST_P(RdmaLinks, RefuseACopyPastTheEndOfAWindow) {
  const auto theirs = window_of(2, 100);
  near_.link->copy({write, {0, near_.link->outbox().first_slot}, expose(other_, theirs), 101, true});
  expect_refusal();
  EXPECT_EQ(near_.copied, 0);
  EXPECT_TRUE(holds(theirs->data(), 2, 100));
}

TEST_P(RdmaLinks, KeepALateWriteFromAFailedOwnerAndSendWhatItHadBefore) {
  constexpr std::size_t bytes = 50'000;
  const auto mine = window_of(1, 2 * bytes);
  const auto theirs = window_of(2, 2 * bytes);
  const RemotePlace far_of_mine = expose(near_, mine);
  const RemotePlace far_of_theirs = expose(other_, theirs);
  near_.link->copy({write, start_of(mine), {far_of_theirs.region, bytes}, bytes, false});
  near_.link->revoke_access();
  mine->cut_off();
  std::ranges::copy(End::payload(3, 2 * bytes), mine->data());
  near_.link->notify(Fault{ErrorCode::aborted, "gave up", {0}});
  // The other end acts before it has received the fault.
  other_.link->copy({write, start_of(theirs), {far_of_mine.region, bytes}, bytes, true});
  other_.put(1);
  other_.link->notify(Goodbye{});
  other_.link->flush();
  ASSERT_TRUE(turn_until([&] { return !near_.notices.empty() && !other_.notices.empty(); }));
  turn_for(100ms);
  EXPECT_EQ(std::get<Fault>(other_.notices.at(0).first).what, "gave up");
  EXPECT_TRUE(holds(mine->data(), 3, 2 * bytes) && holds(theirs->data() + bytes, 1, bytes));
  for (const End* end : {&near_, &other_}) {
    EXPECT_EQ(end->frames_seen + end->copied + end->ends.size(), 0);
  }
  near_.link->close(20s);
  EXPECT_TRUE(turn_until([&] { return !near_.ends.empty() && !other_.ends.empty(); }));
}

// The slots are private memory, so after a fork, copy-on-write could move them away from the pages that the
// device has registered.
TEST_P(RdmaLinks, WorkAfterAFork) {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  ASSERT_EQ(waitpid(child, nullptr, 0), child);
  for (const std::uint32_t bytes : {geometry.slot_bytes, 1000U}) {
    near_.put(bytes);
    ASSERT_TRUE(turn_until([&] { return !other_.frames.empty(); }));
    other_.check_and_release();
  }
}

using ForgedRdmaPackets = Links;

TEST_P(ForgedRdmaPackets, RefuseADirectWriteOfABodyThatHasNoPlace) {
  dynamic_cast<RdmaRig&>(*rig_).forge_packet({.kind = PacketKind::notice, .written_by = 1});
  expect_refusal();
}

TEST_P(ForgedRdmaPackets, RefuseAShortRead) {
  dynamic_cast<RdmaRig&>(*rig_).forge_packet({.kind = PacketKind::read});
  expect_refusal();
}

TEST_P(ForgedRdmaPackets, RefuseTheConfirmationOfNoCopy) {
  dynamic_cast<RdmaRig&>(*rig_).forge_packet({.kind = PacketKind::copied});
  expect_refusal();
}

TEST(WindowRegions, GiveOneRegionForAWindow) {
  WindowRegions regions;
  const auto window = window_of(1, 100);
  const auto region = regions.region_of(window);
  EXPECT_EQ(regions.region_of(window), region);
  EXPECT_NE(regions.region_of(window_of(1, 100)), region);
}

TEST(RegionTable, RegistersASharedRegionOnceForEachDeviceAndAgainForOneThatHasReturned) {
  asio::io_context io;
  const ConnectionEnd end(io);
  const auto region = WindowRegions().region_of(window_of(1, 100));
  const std::array<int, 2> devices{};
  std::uint32_t registrations = 0;
  const auto key_with = [&](const int& device) {
    RegionTable table(*end.connection);
    table.use_device("mlx5_0",
                     {&device, [&](const Region&) { return Region::Registration{++registrations}; }});
    table.add(region);
    return region->registrations.at("mlx5_0").local_key;
  };
  EXPECT_EQ(key_with(devices[0]), 1);
  EXPECT_EQ(key_with(devices[0]), 1);
  EXPECT_EQ(key_with(devices[1]), 2);
}

RigKind on_device() { return rig_kind<RdmaRig>("verbs", true); }
RigKind fallback() { return rig_kind<RdmaRig>("fallback", false); }

TROUPE_OVER_RIGS(Links, on_device(), fallback());
TROUPE_OVER_RIGS(PeerLinks, on_device(), fallback());
TROUPE_OVER_RIGS(RdmaLinks, on_device(), fallback());
TROUPE_OVER_RIGS(ForgedFrames, fallback());
TROUPE_OVER_RIGS(ForgedNotices, fallback());
TROUPE_OVER_RIGS(ForgedRdmaPackets, fallback());

}  // namespace
}  // namespace troupe::test
