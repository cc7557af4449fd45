#include "transport/verbs/slots.hpp"

#include "platform/os/memory.hpp"

namespace troupe::verbs {
namespace {

MemoryRegion make_box(Device& device, std::size_t bytes, unsigned access) {
  const auto memory = std::make_shared<Mapping>(map_private(bytes));
  return device.register_memory({memory->get(), bytes}, memory, access);
}

}  // namespace

// The outbox is locally writable because RDMA reads may land there. The peer can write to the inbox only.
Slots::Slots(Device& device, Geometry geometry)
    : stride_(header_room + geometry.slot_bytes),
      outbox_(make_box(device, geometry.send_depth * stride_, IBV_ACCESS_LOCAL_WRITE)),
      inbox_(make_box(device, geometry.receive_depth * stride_,
                      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)) {}

}  // namespace troupe::verbs
