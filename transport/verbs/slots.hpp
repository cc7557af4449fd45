// An RDMA link's registered slots. Each header lies just before its payload, so that a frame is one write.
#pragma once

#include "transport/verbs/device.hpp"

namespace troupe::verbs {

class Slots {
 public:
  Slots(Device& device, Geometry geometry);

  [[nodiscard]] std::size_t stride() const { return stride_; }
  [[nodiscard]] const MemoryRegion& outbox() const { return outbox_; }
  [[nodiscard]] const MemoryRegion& inbox() const { return inbox_; }

  // From the start of either box, at either end.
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
