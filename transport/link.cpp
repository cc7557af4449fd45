#include "transport/link.hpp"

#include <fmt/core.h>

namespace troupe {
namespace {

[[noreturn]] void refuse_window(const Link& link) {
  throw Error(ErrorCode::internal, fmt::format("a {} link cannot do that with a window", link.transport()));
}

}  // namespace

void Link::expose(const std::shared_ptr<WindowMemory>& /*window*/) { refuse_window(*this); }
void Link::put_from(const FrameHeader& /*header*/, LocalAddress /*payload*/) { refuse_window(*this); }
void Link::copy(const RemoteCopy& /*copy*/) { refuse_window(*this); }

}  // namespace troupe
