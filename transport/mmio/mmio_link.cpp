#include "transport/mmio/mmio_link.hpp"

#include <algorithm>

#include "transport/mmio/multiplexer.hpp"

namespace troupe::mmio {
namespace {

Error closed() { return {ErrorCode::closed, "the link is closed"}; }

}  // namespace

MmioLink::MmioLink(Multiplexer& multiplexer, std::uint64_t channel, Geometry geometry)
    : StreamLink(geometry), multiplexer_(&multiplexer), channel_(channel) {}

MmioLink::~MmioLink() {
  if (multiplexer_ != nullptr) multiplexer_->hang_up(channel_);
}

void MmioLink::start(LinkObserver& observer) {
  observer_ = &observer;
  if (multiplexer_ != nullptr) multiplexer_->schedule_update();
}

void MmioLink::poll() {
  if (multiplexer_ != nullptr) multiplexer_->poll();
}

void MmioLink::arm() {
  StreamLink::arm();
  if (multiplexer_ != nullptr) multiplexer_->before_sleep();
}

// The multiplexer hangs up after the last byte. The peer hangs up in turn, which confirms that it has
// received everything.
void MmioLink::close(Seconds linger) {
  linger_until_ = deadline_after(linger);
  if (multiplexer_ == nullptr) return;
  multiplexer_->schedule_send(channel_);
  multiplexer_->schedule_update();
}

void MmioLink::write() {
  if (multiplexer_ == nullptr) {
    outgoing_.clear();
  } else if (has_output()) {
    multiplexer_->schedule_send(channel_);
  }
}

std::size_t MmioLink::fill(std::span<std::byte> room) {
  std::size_t filled = 0;
  std::size_t skip = written_;
  for (const Outgoing& next : outgoing_) {
    const std::span<const std::byte> rest = next.whole().subspan(std::exchange(skip, 0));
    const std::size_t count = std::min(rest.size(), room.size() - filled);
    std::ranges::copy(rest.first(count), room.data() + filled);
    filled += count;
    if (filled == room.size()) break;
  }
  on_written(filled);
  return filled;
}

void MmioLink::receive(std::span<const std::byte> bytes) {
  if (early_end_) return;
  if (observer_ == nullptr || !early_.empty()) {
    early_.insert(early_.end(), bytes.begin(), bytes.end());
  } else {
    deliver(bytes);
  }
}

void MmioLink::end(const Error& cause) {
  if (!early_end_) early_end_ = cause;
  deliver_pending();
}

void MmioLink::deliver_pending() {
  if (observer_ == nullptr) return;
  if (!early_.empty()) deliver(std::exchange(early_, {}));
  if (early_end_) {
    finish(closing() ? closed() : *early_end_);
  } else if (closing() && std::chrono::steady_clock::now() >= *linger_until_) {
    finish(closed());
  }
}

void MmioLink::deliver(std::span<const std::byte> bytes) {
  try {
    consume(bytes);
  } catch (...) {
    finish(as_error(std::current_exception()));
  }
}

void MmioLink::finish(const Error& cause) {
  if (multiplexer_ == nullptr) return;
  std::exchange(multiplexer_, nullptr)->hang_up(channel_);
  outgoing_.clear();
  observer_->on_end(cause);
}

}  // namespace troupe::mmio
