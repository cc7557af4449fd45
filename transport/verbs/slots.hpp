// The registered memory for an RDMA link's frames. The outbox has a slot for each frame that this end may
// have in flight, and the inbox one for each that the peer may. A frame is sent by writing its outbox slot to
// the same slot of the peer's inbox. Its header lies directly before its payload, so one RDMA write moves
// both.
#pragma once

#include "transport/verbs/device.hpp"

namespace troupe::verbs {

class Slots {
 public:
  Slots(Device& device, Geometry geometry);

  [[nodiscard]] std::size_t stride() const { return stride_; }
  [[nodiscard]] const MemoryRegion& outbox() const { return outbox_; }
  [[nodiscard]] const MemoryRegion& inbox() const { return inbox_; }

  // Offsets in bytes from the start of a box. They are the same for both boxes and at both ends.
  [[nodiscard]] std::size_t payload_at(std::size_t slot) const { return slot * stride_ + header_room; }
  [[nodiscard]] std::size_t header_at(std::size_t slot) const {
    return payload_at(slot) - sizeof(FrameHeader);
  }

 private:
  static constexpr std::size_t header_room = 64;

  std::size_t stride_;
  MemoryRegion outbox_;
  MemoryRegion inbox_;
};

}  // namespace troupe::verbs
