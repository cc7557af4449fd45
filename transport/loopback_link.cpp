#include <utility>

#include "platform/os/memory.hpp"
#include "transport/link.hpp"

namespace troupe {
namespace {

// A rank's link to itself. Frames are read from the very slots in which they were written.
class LoopbackLink final : public Link {
 public:
  explicit LoopbackLink(Geometry geometry)
      : Link(geometry),
        slots_(map_private(std::size_t{geometry.send_depth} * geometry.slot_bytes)),
        headers_(geometry.send_depth) {}

  [[nodiscard]] std::string_view transport() const override { return "loopback"; }
  [[nodiscard]] PollMode poll_mode() const override { return PollMode::memory; }
  Outbox outbox() override {
    return {slots_.get(), flow_control_.geometry().slot_bytes, flow_control_.geometry()};
  }

  void start(LinkObserver& observer) override { observer_ = &observer; }

  void put(const FrameHeader& header) override {
    FrameHeader numbered = header;
    const std::size_t slot = flow_control_.send(numbered);
    headers_[slot] = numbered;
    ++unread_;
  }

  void release() override { flow_control_.release(); }
  void notify(const Notice& notice) override { notices_.push_back(notice); }
  void flush() override {}
  void close(Seconds /*linger*/) override { closing_ = true; }

  void poll() override {
    const std::vector<Notice> notices = std::exchange(notices_, {});
    for (std::size_t frames = std::exchange(unread_, 0); frames > 0; --frames) {
      const std::size_t slot = flow_control_.next_slot_in();
      observer_->on_frame(
          {flow_control_.receive(headers_[slot]), slots_.get() + slot * flow_control_.geometry().slot_bytes});
    }
    if (flow_control_.update_freed(flow_control_.released())) observer_->on_credit();
    for (const Notice& notice : notices) observer_->on_notice(notice);
    if (std::exchange(closing_, false)) observer_->on_end({ErrorCode::closed, "the link is closed"});
  }

 private:
  Mapping slots_;
  std::vector<FrameHeader> headers_;
  std::size_t unread_ = 0;
  std::vector<Notice> notices_;
  bool closing_ = false;
  LinkObserver* observer_ = nullptr;
};

}  // namespace

std::shared_ptr<Link> make_loopback_link(Geometry geometry) {
  return std::make_shared<LoopbackLink>(geometry);
}

}  // namespace troupe
