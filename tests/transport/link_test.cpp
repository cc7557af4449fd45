// Runs the link suites on the transports that every host has.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "platform/os/memory.hpp"
#include "tests/support/errors.hpp"
#include "tests/transport/link_suite.hpp"
#include "transport/shm/ring.hpp"
#include "transport/shm/shm_link.hpp"
#include "transport/sockets/keys.hpp"

namespace troupe::test {
namespace {

class LoopbackRig final : public Rig {
  Pair connect(asio::io_context& /*io*/) override { return {make_loopback_link(geometry), nullptr}; }
};

class TcpRig final : public SocketRig {
 public:
  explicit TcpRig(const char* ip) : endpoint_(asio::ip::tcp::endpoint(asio::ip::make_address(ip), 0)) {}

  Pair connect(asio::io_context& io) override {
    if (error_of([&] { listen(io, endpoint_); })) return {};
    auto [near, far] = connect_at(io, endpoint_, geometry);
    return {near, far};
  }

  // A packet reports released frames by their cost, and the link looks at a frame only once it is whole.
  void forge(const FrameHeader& header, std::uint32_t /*position*/) override {
    forge_packet({.value = header.freed * frame_cost(0), .frame = header}, std::string(header.bytes, 'x'));
  }

  [[nodiscard]] std::uint32_t max_empty_frames() const override {
    return (base_window + geometry.receive_depth * frame_cost(geometry.slot_bytes)) / frame_cost(0);
  }

 private:
  Endpoint endpoint_;
};

class ShmRig final : public SocketRig {
 public:
  Pair connect(asio::io_context& io) override {
    auto [near, far] = connect_at(io, local_endpoint("troupe-test-" + random_token()));
    near_peers_ = std::make_unique<shm::LocalPeers>(io);
    far_peers_ = std::make_unique<shm::LocalPeers>(io);
    return {make_link(near, shm::Side::dialler, *near_peers_, *far_peers_),
            make_link(far, shm::Side::listener, *far_peers_, *near_peers_)};
  }

  void forge(const FrameHeader& header, std::uint32_t position) override {
    shm::SlotHead& head = shm::Ring(memory_.get(), geometry.slot_bytes).head(position % geometry.send_depth);
    head.header = header;
    head.ready = position + 1;
  }

 private:
  std::shared_ptr<Link> make_link(std::shared_ptr<ConnectionLink> notices, shm::Side side,
                                  shm::LocalPeers& own, const shm::LocalPeers& peer) const {
    std::vector<FileDescriptor> handles;
    for (const auto& handle : peer.own_handles(true)) handles.emplace_back(dup(handle->get()));
    return shm::make_link(std::move(notices), shm::map_rings(rings_, geometry), geometry, side,
                          own.peer(0, std::move(handles)));
  }

  FileDescriptor rings_ = shm::create_rings(geometry);
  Mapping memory_ = shm::map_rings(rings_, geometry);
  std::unique_ptr<shm::LocalPeers> near_peers_;
  std::unique_ptr<shm::LocalPeers> far_peers_;
};

RigKind memory() { return rig_kind<ShmRig>("shm"); }
RigKind ipv4() { return rig_kind<TcpRig>("ipv4", "127.0.0.1"); }
RigKind ipv6() { return rig_kind<TcpRig>("ipv6", "::1"); }

TROUPE_OVER_RIGS(Links, memory(), ipv4(), ipv6(), rig_kind<LoopbackRig>("loopback"));
TROUPE_OVER_RIGS(PeerLinks, memory(), ipv4(), ipv6());
TROUPE_OVER_RIGS(ForgedFrames, memory(), ipv4(), ipv6());
TROUPE_OVER_RIGS(ForgedNotices, memory(), ipv4(), ipv6());

using BorrowingLinks = Links;
TROUPE_OVER_RIGS(BorrowingLinks, ipv4());

// The socket's buffer is smaller than a frame, so one is half written and others have yet to start.
TEST_P(BorrowingLinks, ReadNoLoanOnceItIsReclaimed) {
  PayloadBorrower& borrower = *near_.link->outbox().borrower;
  std::vector<std::vector<std::byte>> lent;
  const auto lend = [&] {
    borrower.lend(near_.sent, lent.emplace_back(End::payload(near_.sent, geometry.slot_bytes)));
  };
  const auto put = [&] {
    near_.link->put(
        {.signature = {.call = near_.sent++, .count = geometry.slot_bytes}, .bytes = geometry.slot_bytes});
  };
  for (std::uint32_t frame = 1; frame < geometry.send_depth; ++frame) {
    lend();
    put();
  }
  lend();
  borrower.reclaim();
  for (std::vector<std::byte>& payload : lent) std::ranges::fill(payload, std::byte{});
  put();  // as when the Put was still in the mailbox

  ASSERT_TRUE(turn_until([&] { return far().frames.size() == geometry.send_depth; }));
  while (!far().frames.empty()) far().check_and_release();
}

using SuspendedLinks = Links;
TROUPE_OVER_RIGS(SuspendedLinks, memory());

TEST_P(SuspendedLinks, AreResumedByThePeersFrameAndByTheirOwn) {
  ASSERT_TRUE(far().link->suspend_polling());
  near_.put(10);
  near_.link->flush();
  run_until(io_, [&] { return far().resumptions == 1; });
  far().link->poll();
  far().check_and_release();

  EXPECT_FALSE(far().link->suspend_polling()) << "it has had a frame since the last call";
  ASSERT_TRUE(far().link->suspend_polling());
  far().put(10);
  far().link->flush();
  EXPECT_EQ(far().resumptions, 2);
}

TEST_P(SuspendedLinks, NeverHaveAFrameWaitingOrLackCredit) {
  while (near_.sent < geometry.send_depth) near_.put(10);
  near_.link->flush();
  for (int check = 0; check < 2; ++check) {
    EXPECT_FALSE(near_.link->suspend_polling());
    EXPECT_FALSE(far().link->suspend_polling());
  }
}

TEST(Rings, CannotBeShrunkAndAreRefusedUnsealedOrTooSmall) {
  const FileDescriptor sealed = shm::create_rings(geometry);
  EXPECT_NE(ftruncate(sealed.get(), 0), 0);
  EXPECT_TRUE(fails([&] { shm::map_rings(sealed, {8, 8, geometry.slot_bytes}); }, ErrorCode::protocol));
  const FileDescriptor unsealed(memfd_create("test", MFD_ALLOW_SEALING));
  ASSERT_EQ(ftruncate(unsealed.get(), static_cast<off_t>(shm::rings_bytes(geometry))), 0);
  EXPECT_TRUE(fails([&] { shm::map_rings(unsealed, geometry); }, ErrorCode::protocol));
}

}  // namespace
}  // namespace troupe::test
