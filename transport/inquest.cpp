#include "transport/inquest.hpp"

#include <utility>

namespace troupe {
namespace {

class Inquest final : public Link, LinkObserver, public std::enable_shared_from_this<Inquest> {
 public:
  Inquest(std::shared_ptr<Link> link, Network& network, int job_rank, const ChannelRequest& request)
      : Link(request.geometry),
        link_(std::move(link)),
        network_(network),
        job_rank_(job_rank),
        request_(request) {}

  [[nodiscard]] std::string_view transport() const override { return link_->transport(); }
  [[nodiscard]] Watch watch() const override { return link_->watch(); }
  Outbox outbox() override { return link_->outbox(); }

  void start(LinkObserver& observer) override {
    observer_ = &observer;
    link_->start(*this);
  }

  void put(const FrameHeader& header) override { link_->put(header); }
  void release() override { link_->release(); }
  void notify(const Notice& notice) override {
    if (!inquiring_) link_->notify(notice);
  }
  void flush() override { link_->flush(); }
  void poll() override { link_->poll(); }
  void arm() override { link_->arm(); }
  void disarm() override { link_->disarm(); }

  // An answer may never come, and nothing else would end the link.
  void close(Seconds linger) override {
    needs_proof_ = false;
    inquiring_ ? conclude({ErrorCode::closed, "the link is closed"}) : link_->close(linger);
  }

 private:
  void on_frame(Frame frame) override { observer_->on_frame(frame); }
  void on_credit() override { observer_->on_credit(); }
  void on_notice(Notice notice) override {
    needs_proof_ = false;
    observer_->on_notice(std::move(notice));
  }

  void on_end(const Error& cause) override {
    if (!needs_proof_ || cause.code() != ErrorCode::peer_lost) return observer_->on_end(cause);
    inquiring_ = true;
    const auto wanted = [weak = weak_from_this()] {
      const auto self = weak.lock();
      return self && self->inquiring_;
    };
    const auto linked = [this](const std::shared_ptr<Link>& /*link*/) {
      conclude({ErrorCode::closed, "it dropped the link"});
    };
    network_.dial({job_rank_, request_, wanted, linked, [this](const Error& answer) { conclude(answer); }});
  }

  void conclude(const Error& cause) {
    inquiring_ = false;
    observer_->on_end(cause);
  }

  std::shared_ptr<Link> link_;
  Network& network_;
  int job_rank_;
  ChannelRequest request_;
  LinkObserver* observer_ = nullptr;
  bool needs_proof_ = true;
  bool inquiring_ = false;
};

}  // namespace

std::shared_ptr<Link> with_inquest(std::shared_ptr<Link> link, Network& network, int job_rank,
                                   const ChannelRequest& request) {
  return std::make_shared<Inquest>(std::move(link), network, job_rank, request);
}

}  // namespace troupe
