#include "transport/flow_control.hpp"

#include <fmt/core.h>

namespace troupe {

void FlowControl::refuse(const FrameHeader& header) const {
  throw Error(
      ErrorCode::protocol,
      fmt::format("frame {} of {} bytes came where frame {} of at most {} was due, with {} of {} slots free",
                  header.sequence, header.bytes, received_, geometry_.slot_bytes,
                  geometry_.receive_depth - (received_ - released_), geometry_.receive_depth));
}

void FlowControl::refuse_credit() {
  throw Error(ErrorCode::protocol, "credit came for frames that were never sent");
}

}  // namespace troupe
