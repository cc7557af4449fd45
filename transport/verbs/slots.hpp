// The registered memory for the frames of an RDMA link between two processes. It has two "boxes" of slots,
// which are fixed-size buffers. The outbox has a slot for each frame that this end may have in flight, and
// the inbox has a slot for each frame that the peer may have in flight. A frame is sent by writing its outbox
// slot to the slot with the same index in the peer's inbox. The frame's header lies directly before its
// payload, so one RDMA write moves both.
#pragma once

#include "transport/verbs/device.hpp"

namespace troupe::verbs {

class Slots {
 public:
  /// `geometry` gives the number of slots in each box, and the largest payload.
  Slots(Device& device, Geometry geometry);

  /// The distance in bytes from one slot to the next.
  [[nodiscard]] std::size_t stride() const { return stride_; }
  [[nodiscard]] const MemoryRegion& outbox() const { return outbox_; }
  [[nodiscard]] const MemoryRegion& inbox() const { return inbox_; }

  // Offsets in bytes from the start of a box. They are the same for both boxes and at both ends.
  [[nodiscard]] std::size_t payload_at(std::size_t slot) const { return slot * stride_ + header_room; }
  [[nodiscard]] std::size_t header_at(std::size_t slot) const {
    return payload_at(slot) - sizeof(FrameHeader);
  }

 private:
  /// A whole cache line, so that payloads are aligned. The header takes the end of it.
  static constexpr std::size_t header_room = 64;

  std::size_t stride_;
  MemoryRegion outbox_;
  MemoryRegion inbox_;
};

}  // namespace troupe::verbs
