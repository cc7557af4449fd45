// The conformance tests that every implementation of `Link` must pass. A transport provides a `Rig`, which
// makes a pair of connected links, and instantiates the suites with `TROUPE_OVER_RIGS`. One thread drives
// both ends, which are called "near" and "far". A link carries frames (data, each in one of a fixed number of
// slots) and notices (control messages). See docs/extending.md.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>

#include "tests/transport/connection/connection_end.hpp"
#include "transport/link.hpp"

namespace troupe::test {

/// The links under test have four slots of 64 KiB in each direction.
inline constexpr Geometry geometry{4, 4, 64U << 10};

/// Makes one transport's links for the tests. A rig outlives its links, and the `io_context` outlives the
/// rig.
class Rig {
 public:
  struct Pair {
    /// Null if this host cannot make such links, in which case the test is skipped.
    std::shared_ptr<Link> near;
    /// Null for a loopback link, where `near` is its own peer.
    std::shared_ptr<Link> far;
  };

  virtual ~Rig() = default;

  /// Returns two connected links that have `geometry`, and have not been started.
  virtual Pair connect(asio::io_context& io) = 0;
  /// For the suite ForgedFrames, which checks that a link rejects a malformed frame. Delivers an unchecked
  /// header to the far end, as if it were the near end's frame number `position`.
  virtual void forge(const FrameHeader& header, std::uint32_t /*position*/) {
    write_raw(&header, sizeof header);
  }
  /// How many empty frames the far end accepts before it has released any.
  [[nodiscard]] virtual std::uint32_t max_empty_frames() const { return geometry.receive_depth; }
  /// For the suite ForgedNotices. Delivers `text` to the far end as a notice that claims to have `bytes`.
  virtual void forge_notice(std::uint32_t bytes, std::string_view text) {
    const FrameHeader header{.signature = {}, .bytes = bytes, .kind = FrameKind::notice};
    write_raw(&header, sizeof header);
    write_raw(text.data(), text.size());
  }
  /// The rig of a StreamLink need implement only this, which writes raw bytes to the near end's stream.
  virtual void write_raw(const void* /*data*/, std::size_t /*bytes*/) { FAIL() << "this rig has no stream"; }
};

/// A test parameter: a rig's name, and a function that makes the rig.
struct RigKind {
  std::string name;
  std::function<std::unique_ptr<Rig>()> make;
};

inline void PrintTo(const RigKind& kind, std::ostream* out) { *out << kind.name; }

template <class SomeRig, class... Arguments>
RigKind rig_kind(std::string name, Arguments... arguments) {
  return {std::move(name), [=] { return std::make_unique<SomeRig>(arguments...); }};
}

/// A base for rigs whose links are set up on a channel of a Connection. It forges packets of that channel.
class SocketRig : public Rig {
 public:
  void forge_notice(std::uint32_t bytes, std::string_view text) override;

 protected:
  /// Connects two sockets, and returns the near and the far end of a channel over them, which has `slots`.
  ChannelEnds connect_at(asio::io_context& io, const Endpoint& endpoint, Geometry slots = {});
  /// Writes the near end's next packet in its place. The near end's connection is out of use after that.
  void forge_packet(PacketHeader header, std::string_view body = {});

 private:
  std::unique_ptr<ConnectionEnd> near_end_;
  std::unique_ptr<ConnectionEnd> far_end_;
  FileDescriptor near_socket_;
  /// The packet that opened the channel was the first.
  std::uint64_t last_sequence_ = 1;
};

/// One end of a link under test. It records what the link reports, and sends and verifies numbered frames.
struct End final : LinkObserver {
  void on_frame(Frame frame) override {
    frames.push_back(frame);
    ++frames_seen;
  }
  void on_credit() override {}
  void on_copied(std::uint64_t count) override { copied = count; }
  void on_polling_resumed() override { ++resumptions; }
  void on_notice(Notice notice) override { notices.emplace_back(std::move(notice), frames_seen); }
  void on_end(const Error& cause) override { ends.push_back(cause); }

  // The payload of the frame with this number.
  static std::vector<std::byte> payload(std::uint64_t number, std::size_t bytes) {
    std::vector<std::byte> made(bytes);
    for (std::size_t i = 0; i < bytes; ++i) made[i] = static_cast<std::byte>(number * 131 + i + i / 251);
    return made;
  }

  /// Sends the next frame. Its header's `signature`, which normally describes a collective, carries the
  /// frame's number and size for the receiver to check.
  void put(std::uint32_t bytes) {
    const Outbox outbox = link->outbox();
    std::ranges::copy(payload(sent, bytes),
                      outbox.allocator != nullptr
                          ? outbox.allocator->allocate(sent, bytes)
                          : outbox.first_slot + sent % outbox.geometry.send_depth * outbox.stride);
    link->put({.signature = {.call = sent++, .count = bytes}, .bytes = bytes});
  }

  /// Verifies the oldest received frame, and frees its slot.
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

  /// Drives the link once, as an event loop does before it sleeps.
  void turn() const {
    link->flush();
    if (link->socket_poller() != nullptr) {
      link->socket_poller()->arm();
      link->socket_poller()->poll();
      return;
    }
    link->arm();
    link->poll();
    link->disarm();
  }

  std::shared_ptr<Link> link;
  std::uint64_t sent = 0;
  std::uint64_t taken = 0;
  /// The latest count of finished RDMA copies.
  std::uint64_t copied = 0;
  std::size_t frames_seen = 0;
  int resumptions = 0;
  std::deque<Frame> frames;
  /// Each notice, with the number of frames that arrived before it.
  std::vector<std::pair<Notice, std::size_t>> notices;
  /// The cause from each `on_end`. A correct link gives at most one.
  std::vector<Error> ends;
};

/// The fixture, and the suite of tests that every link must pass.
class Links : public testing::TestWithParam<RigKind> {
 protected:
  void SetUp() override;

  End& far() { return own_peer_ ? near_ : other_; }
  /// Drives both links once, as an event loop does before it sleeps, but does not sleep.
  void turn();
  /// Calls `turn` until `done` holds. Returns false if that takes more than a minute.
  bool turn_until(const std::function<bool()>& done);
  /// Checks that the far end ends with a protocol error.
  void expect_refusal();

  asio::io_context io_;
  std::unique_ptr<Rig> rig_ = GetParam().make();
  End near_;
  End other_;

 private:
  /// True for a loopback link, where `other_` is not used.
  bool own_peer_ = false;
};

/// The suite for links that have two distinct ends.
using PeerLinks = Links;
/// The suite for rigs that support `forge`.
using ForgedFrames = Links;
/// The suite for rigs that support `forge_notice`.
using ForgedNotices = Links;

}  // namespace troupe::test

#define TROUPE_OVER_RIGS(suite, ...) \
  INSTANTIATE_TEST_SUITE_P(Over, suite, testing::Values(__VA_ARGS__), testing::PrintToStringParamName())
