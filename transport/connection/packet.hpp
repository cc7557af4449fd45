// The packet, which is the unit that a Connection (connection.hpp) sends. On the wire it is a PacketHeader
// followed by a body.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "messages/channel.hpp"
#include "messages/rdma.hpp"
#include "platform/os/system.hpp"

namespace troupe {

enum class PacketKind : std::uint8_t {
  // These belong to one channel. `value` is the total cost of the frames that the sender has released on it.
  open,    // Opens the channel. The body is a SetupMessage.
  setup,   // The body is a further SetupMessage.
  frame,   // The body is the payload of a frame of data.
  notice,  // The body is a Notice.
  credit,  // Only carries `value`. On a channel without slots, it is a doorbell.
  close,   // The sender has finished with the channel.
  // These also belong to one channel, which is an RDMA link (rdma/rdma_link.hpp).
  slot,    // The body is the payload of a frame. Its place is the next slot of the receiver's `region`.
  write,   // The body's place is in `region`, at the offset `frame.signature.count`.
  read,    // The body is a ReadRequest. The answer is a `write` for each piece, and then `copied`.
  copied,  // The oldest unanswered `read` is complete, and so is every `write` that was sent before it.
  // The body is an RdmaMessage.
  rdma,
  // `value` is the new size of the sender's ReceiveWindow.
  window,
  // The remaining kinds have no sequence number, and are not sent again if their stream is lost.
  ack,   // Only carries `acknowledged`.
  ping,  // `value` is the time on the sender's clock.
  pong,  // Answers a ping on the same stream, and repeats its `value`.
};

/// Whether an RDMA stream may write the body of such a packet straight into the peer's memory.
constexpr bool has_place_at_peer(PacketKind kind) {
  return kind == PacketKind::slot || kind == PacketKind::write;
}

struct PacketHeader {
  /// The size of the body, for every kind of packet.
  [[nodiscard]] std::size_t bytes() const { return frame.bytes; }

  /// The packet's place in the connection's order, counted from 1.
  std::uint64_t sequence = 0;
  /// The sender has received every packet up to this sequence number.
  std::uint64_t acknowledged = 0;
  /// The channel's number as the sender knows it. It is odd at the end that opened the channel, and one less
  /// at the other, so both ends can choose numbers without asking.
  std::uint64_t channel = 0;
  std::uint64_t value = 0;
  PacketKind kind = PacketKind::frame;
  /// How many file descriptors travel with the packet.
  std::uint8_t descriptors = 0;
  /// The number of the RDMA stream that first carried the packet, if that stream wrote the body directly.
  /// Otherwise 0. On that stream no body follows the header, and on any other stream it does.
  std::uint16_t written_by = 0;
  /// The id of the receiver's region (rdma/region_table.hpp) in which the body has its place.
  std::uint32_t region = 0;
  FrameHeader frame{};
};

static_assert(sizeof(PacketHeader) == 88 && std::has_unique_object_representations_v<PacketHeader>);

/// File descriptors to pass to the peer. They are shared, because a packet may have to wait for its turn.
using SharedDescriptors = std::vector<std::shared_ptr<const FileDescriptor>>;

class PacketPool;
struct Region;

/// What an RDMA device needs in order to write a packet's body into the peer's memory.
struct DirectWrite {
  std::uint32_t local_key = 0;
  RemoteAddress remote{};
};

/// A packet in memory. The room for its body directly follows `header`, so both can be written as one piece.
struct Packet {
  [[nodiscard]] std::byte* room() { return reinterpret_cast<std::byte*>(&header + 1); }
  [[nodiscard]] std::byte* body() { return external != nullptr ? external : room(); }
  [[nodiscard]] std::string_view text() { return {reinterpret_cast<const char*>(body()), header.bytes()}; }
  /// Stops using `external`, after copying its first `bytes` to the packet's own room.
  void internalise(std::size_t bytes);

  PacketPool* pool = nullptr;
  /// The size of the room.
  std::size_t capacity = 0;
  Packet* next = nullptr;
  /// If not null, the body is in this memory of the user's, and not in the room.
  std::byte* external = nullptr;
  /// The stream to which an outgoing packet was last given.
  const void* stream = nullptr;
  /// An outgoing packet is waiting to be written, and so must not be freed even if the peer has acknowledged
  /// it.
  bool is_pinned = false;
  /// The body of an incoming packet has been written directly into its place, and is not in the room.
  bool has_landed = false;
  /// An outgoing packet must not be written directly, because it could overtake an earlier one to its place.
  bool is_ordered = false;
  /// For an outgoing `slot` or `write`: the region that `external` points into, and the offset of the body's
  /// place in the peer's region.
  std::shared_ptr<const Region> source{};
  std::uint64_t offset = 0;
  DirectWrite direct{};
  SharedDescriptors outgoing_files{};
  /// Fewer than `header.descriptors` if this process has reached its limit on open files.
  std::vector<FileDescriptor> incoming_files{};
  PacketHeader header{};
};

struct ReturnToPool {
  void operator()(Packet* packet) const;
};
using PacketPtr = std::unique_ptr<Packet, ReturnToPool>;

/// Recycles the memory of packets, so that steady traffic allocates nothing and reuses memory that is in the
/// cache. It must outlive its packets. Only one thread at a time may use it.
class PacketPool {
 public:
  static constexpr std::size_t max_body_bytes = Geometry::max_slot_bytes;

  PacketPool() = default;
  PacketPool(const PacketPool&) = delete;
  PacketPool& operator=(const PacketPool&) = delete;
  ~PacketPool();

  /// The body is uninitialised, and aligned to a cache line.
  PacketPtr make(PacketKind kind, std::size_t body_bytes = 0);
  PacketPtr make(PacketKind kind, std::string_view body);

 private:
  friend ReturnToPool;

  /// Frees packets until the pool is not full, so that sizes that are out of use cannot keep others out.
  void make_room();

  /// A list of free packets for each capacity, indexed by its logarithm.
  std::array<Packet*, 32> free_{};
  std::size_t free_bytes_ = 0;
};

/// A first-in, first-out list that owns its packets. It links them through `Packet::next`, and so never
/// allocates.
class PacketQueue {
 public:
  PacketQueue() = default;
  PacketQueue(const PacketQueue&) = delete;
  PacketQueue& operator=(const PacketQueue&) = delete;
  ~PacketQueue() { clear(); }

  [[nodiscard]] bool empty() const { return first_ == nullptr; }
  /// Null if the queue is empty.
  [[nodiscard]] Packet* front() const { return first_; }

  Packet& push(PacketPtr packet) {
    packet->next = nullptr;
    last_ = (empty() ? first_ : last_->next) = packet.release();
    return *last_;
  }
  PacketPtr pop() { return PacketPtr(std::exchange(first_, first_->next)); }
  void clear() {
    while (!empty()) pop();
  }

 private:
  Packet* first_ = nullptr;
  Packet* last_ = nullptr;
};

}  // namespace troupe
