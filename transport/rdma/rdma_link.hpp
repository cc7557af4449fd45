// The link (see transport/link.hpp) over RDMA. It is a channel of a Connection whose payloads have fixed
// places at both ends, so that a device can move them with no copy. A frame goes from a slot of the sender's
// *outbox* to the slot with the same index in the receiver's *inbox*, and a copy goes to or from a window.
//
// The link does not know which stream takes a packet. If the payload could not be written directly, it
// arrives in the packet's body. So the link works on while the connection replaces a queue pair, or falls
// back to TCP.
#pragma once

#include "transport/connection/connection_link.hpp"
#include "transport/rdma/region_table.hpp"

namespace troupe {

/// The slots of one end of a link. They are made first, because the peer needs the id of the inbox.
struct RdmaSlots {
  /// `geometry` is as this end sees it.
  RdmaSlots(const std::shared_ptr<RegionTable>& regions, Geometry its_geometry);

  std::shared_ptr<RegionTable> table;
  Geometry geometry;
  RegionEntry outbox;
  RegionEntry inbox;
};

/// `channel` must have no slots of its own, and `slots` must be in the table of its connection. If there are
/// no slots at all, the link will carry only notices, so `channel` itself is returned.
std::shared_ptr<Link> make_rdma_link(std::shared_ptr<ConnectionLink> channel,
                                     std::unique_ptr<RdmaSlots> slots, std::uint32_t peer_inbox,
                                     std::shared_ptr<WindowRegions> windows);

}  // namespace troupe
