// A channel's identity, and what its actor exchanges with the actor that owns it.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <troupe/options.hpp>

#include "messages/frame.hpp"
#include "messages/notice.hpp"

namespace troupe {

namespace shm {
class BufferExchange;
}

struct ChannelKey {
  /// The same channel as its other end names it.
  [[nodiscard]] ChannelKey mirrored() const {
    return {communicator, peer_rank, local_rank, peer_tag, local_tag};
  }
  auto operator<=>(const ChannelKey&) const = default;

  std::uint64_t communicator = 0;
  int local_rank = 0;
  int peer_rank = 0;
  int local_tag = 0;
  int peer_tag = 0;
};

/// The depths bound each direction's credits. Both are 0 for a link that carries notices only.
struct Geometry {
  static constexpr std::uint32_t max_depth = 512;
  static constexpr std::uint32_t max_slot_bytes = 4U << 20;
  static constexpr std::uint32_t slot_alignment = 64;

  [[nodiscard]] Geometry mirrored() const { return {receive_depth, send_depth, slot_bytes}; }
  [[nodiscard]] bool valid() const {
    return send_depth <= max_depth && receive_depth <= max_depth && slot_bytes <= max_slot_bytes &&
           slot_bytes % slot_alignment == 0;
  }
  bool operator==(const Geometry&) const = default;

  std::uint32_t send_depth = 0;
  std::uint32_t receive_depth = 0;
  std::uint32_t slot_bytes = 0;
};

/// How one end of a channel can reach the other's windows, apart from asking it in frames.
enum class WindowPath : std::uint8_t { none, mapped, rdma };

/// A link that can send a payload from where it lies. The owner calls it directly, since it must be sure of
/// having its memory back before it finishes a call.
class PayloadBorrower {
 public:
  /// A smaller payload is copied sooner than it is written apart from its header.
  static constexpr std::size_t min_bytes = 32U << 10;

  /// In place of writing the slot of the frame with this number, before its Put.
  virtual void lend(std::uint64_t frame, std::span<const std::byte> payload) = 0;
  /// Copies to their slots the payloads that the peer may still lack, and forgets the loans.
  virtual void reclaim() = 0;

 protected:
  ~PayloadBorrower() = default;
};

/// Where the owner writes payloads: slots used in turn, each free again once its credit has come back.
struct Outbox {
  std::byte* first_slot = nullptr;
  std::size_t stride = 0;
  Geometry geometry;
  WindowPath windows = WindowPath::none;
  /// Null unless large payloads have a better place than their slots.
  shm::BufferExchange* buffer_exchange = nullptr;
  PayloadBorrower* borrower = nullptr;
};

// To a channel.

/// Publishes the next outbox slot, whose payload the owner has written. It uses one credit.
struct Put {
  FrameHeader header;
};

/// Memory that an RDMA link can use: in a window that was exposed on it or, with window 0, in its outbox.
struct LocalAddress {
  std::uint64_t window = 0;
  std::byte* data = nullptr;
};

/// A place in a window that the peer has exposed.
struct RemoteAddress {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

/// As Put, but the link takes the payload from a window. For WindowPath::rdma.
struct PutFrom {
  FrameHeader header;
  LocalAddress payload;
};

/// An RDMA write or read. It takes no slot, and a write lands before any later frame arrives.
struct RemoteCopy {
  enum class Direction : std::uint8_t { write, read };

  Direction direction = Direction::write;
  LocalAddress local;
  RemoteAddress remote;
  std::size_t bytes = 0;
  /// It is counted in Copied.
  bool reported = false;
};

/// Sends the peer an Exposed.
struct Expose {
  std::shared_ptr<WindowMemory> window;
};

struct Withdraw {
  std::uint64_t window = 0;
};

/// Ends the peer's access to this end's memory. Only notices pass from then on.
struct RevokeAccess {};

/// Gives the oldest arrived frame's slot back to the peer.
struct Release {};

struct Notify {
  Notice notice;
};

/// Sends `last_notice`, and ends once the peer has everything or `linger` has passed.
struct CloseChannel {
  Notice last_notice;
  Seconds linger;
};

// From a channel. `freed` counts all the owner's frames that the peer has released.

struct ChannelEnd {
  int peer = 0;
  int tag = 0;
};

struct Arrived {
  ChannelEnd from;
  Frame frame;
  std::uint64_t freed = 0;
};

struct Credit {
  ChannelEnd from;
  std::uint64_t freed = 0;
};

/// `count` is of all the reported copies that have finished, which they do in order.
struct Copied {
  ChannelEnd from;
  std::uint64_t count = 0;
};

struct NoticeArrived {
  ChannelEnd from;
  Notice notice;
};

struct Lost {
  ChannelEnd from;
  /// False if the peer could not be reached at all, which leaves open whether it died or left.
  bool was_open = false;
  Fault cause;
};

/// The channel's actor has stopped.
struct Ended {
  ChannelKey key;
};

}  // namespace troupe
