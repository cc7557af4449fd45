#include "transport/link.hpp"

#include <fmt/core.h>

namespace troupe {
namespace {

[[noreturn]] void refuse_window(const Link& link) {
  throw Error(ErrorCode::internal, fmt::format("a {} link cannot do that with a window", link.transport()));
}

}  // namespace

void Link::expose(const std::shared_ptr<Segment>& /*window*/) { refuse_window(*this); }
void Link::put_from(const FrameHeader& /*header*/, Near /*payload*/) { refuse_window(*this); }
void Link::copy(const RemoteCopy& /*copy*/) { refuse_window(*this); }

void Ledger::refuse(const FrameHeader& header) const {
  throw Error(
      ErrorCode::protocol,
      fmt::format("frame {} of {} bytes came where frame {} of at most {} was due, with {} of {} slots free",
                  header.sequence, header.bytes, received_, geometry_.slot_bytes,
                  geometry_.receive_depth - (received_ - released_), geometry_.receive_depth));
}

void Ledger::refuse_credit() {
  throw Error(ErrorCode::protocol, "credit came for frames that were never sent");
}

}  // namespace troupe
