// A channel is an ordered, flow-controlled connection between two ranks or two gateways, with a channel actor
// at each end. Underneath is a link, made by one transport such as shared memory or TCP.
//
// A channel carries frames and notices. A frame is a header and a payload. It occupies a slot, one of a fixed
// number of buffers, until the receiver releases it. A free slot is a credit to send. A notice is a small
// control message, which needs no slot.
//
// This header names a channel, and defines the messages between a channel actor and its owner: the rank or
// gateway actor that uses the channel. These messages stay within one process.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <troupe/options.hpp>

#include "messages/frame.hpp"
#include "messages/notice.hpp"

namespace troupe {

/// Identifies a channel as one of its ends sees it. Tags tell apart the channels between one pair of ranks.
struct ChannelKey {
  /// The key of the same channel as its other end sees it.
  [[nodiscard]] ChannelKey mirrored() const {
    return {communicator, peer_rank, local_rank, peer_tag, local_tag};
  }
  auto operator<=>(const ChannelKey&) const = default;

  /// The id of the communicator in which the two ranks are numbered.
  std::uint64_t communicator = 0;
  int local_rank = 0;
  int peer_rank = 0;
  int local_tag = 0;
  int peer_tag = 0;
};

/// How many slots a channel has in each direction (its "depth"), and how large they are. An end can have at
/// most `send_depth` frames that its peer has not released. Both depths are 0 for a channel that carries
/// notices only.
struct Geometry {
  static constexpr std::uint32_t max_depth = 512;
  static constexpr std::uint32_t max_slot_bytes = 4U << 20;
  static constexpr std::uint32_t slot_alignment = 64;

  [[nodiscard]] Geometry mirrored() const { return {receive_depth, send_depth, slot_bytes}; }
  [[nodiscard]] bool has_slots() const { return send_depth + receive_depth > 0; }
  [[nodiscard]] bool valid() const {
    return send_depth <= max_depth && receive_depth <= max_depth && slot_bytes <= max_slot_bytes &&
           slot_bytes % slot_alignment == 0;
  }
  bool operator==(const Geometry&) const = default;

  std::uint32_t send_depth = 0;
  std::uint32_t receive_depth = 0;
  std::uint32_t slot_bytes = 0;
};

/// How a link can reach the peer's windows, which are memory that a rank allocates for its peers to access.
/// With `none`, the data travels in ordinary frames. With `mapped`, the window is mapped into this process.
/// With `rdma`, the link copies to and from it on request (see RemoteCopy).
enum class WindowPath : std::uint8_t { none, mapped, rdma };

// Messages from an owner to its channel actor.

/// Sends the next outgoing slot as a frame. The owner has already written the payload there. It uses one
/// credit.
struct Put {
  FrameHeader header;
};

/// Memory of this process that an RDMA link can use. `data` points into the window whose id is `window`,
/// which must have been exposed on the link (see Expose). If `window` is 0, it points into the link's
/// outgoing slots.
struct LocalAddress {
  std::uint64_t window = 0;
  std::byte* data = nullptr;
};

/// A place in a window that the peer has exposed: the `region` of its WindowExposed, and an offset in bytes.
struct RemotePlace {
  std::uint32_t region = 0;
  std::uint64_t offset = 0;
};

/// Like Put, but the link takes the payload from a window and not from the slot. Only for WindowPath::rdma.
struct PutFrom {
  FrameHeader header;
  LocalAddress payload;
};

/// An RDMA write to, or read from, a window of the peer. It takes no slot. A write is complete before any
/// later frame arrives. Reported copies in one direction take effect in order, but the owner must let them
/// finish before it starts one in the other direction.
struct RemoteCopy {
  enum class Direction : std::uint8_t { write, read };

  Direction direction = Direction::write;
  LocalAddress local;
  RemotePlace remote;
  std::size_t bytes = 0;
  /// Whether the owner wants a Copied when this copy has finished, which is when the process at its
  /// destination can see the data. It must be set for a read.
  bool reported = false;
};

/// Gives the peer direct access to a window, and tells it so with a WindowExposed notice.
struct Expose {
  std::shared_ptr<WindowMemory> window;
};

/// Undoes Expose for the window with this id.
struct Withdraw {
  std::uint64_t window = 0;
};

/// Ends the peer's direct access to this process's memory, when the owner has failed. From then on the owner
/// may send only notices.
struct RevokeAccess {};

/// The owner has finished with the oldest unreleased frame. The peer gets its slot back as a credit.
struct Release {};

/// Sends a notice to the peer.
struct Notify {
  Notice notice;
};

/// Sends `last_notice`, and closes the channel once the peer has received everything or `linger` has passed.
struct CloseChannel {
  Notice last_notice;
  Seconds linger;
};

// Messages from a channel actor to its owner. `freed` is the total number of the owner's frames that the peer
// has released so far. One more of these messages, Opened, is in actors/channel/channel_actor.hpp.

/// Tells an owner which of its channels a message comes from: the peer's rank and the channel's tag.
struct ChannelEnd {
  int peer = 0;
  int tag = 0;
};

/// A frame has arrived. It stays valid until the owner sends its Release.
struct Arrived {
  ChannelEnd from;
  Frame frame;
  std::uint64_t freed = 0;
};

/// The peer has released slots, and has sent no frame that could carry that news.
struct Credit {
  ChannelEnd from;
  std::uint64_t freed = 0;
};

/// RDMA copies have finished. `count` is the total so far of those that had RemoteCopy::reported set. They
/// finish in order, so the count tells which.
struct Copied {
  ChannelEnd from;
  std::uint64_t count = 0;
};

struct NoticeArrived {
  ChannelEnd from;
  Notice notice;
};

/// The link has ended, or could not be made. The channel's actor lives on until it gets CloseChannel.
struct Lost {
  ChannelEnd from;
  /// False if the peer was never reached, in which case it is unknown whether it died or left.
  bool was_open = false;
  Fault cause;
};

/// The channel's actor has stopped, after CloseChannel, so the owner can drop its reference.
struct Ended {
  ChannelKey key;
};

}  // namespace troupe
