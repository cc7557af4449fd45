#include "transport/verbs/verbs_link.hpp"

#include <endian.h>
#include <fmt/core.h>

#include <asio/posix/stream_descriptor.hpp>
#include <cstring>
#include <deque>

#include "transport/verbs/send_queue.hpp"

namespace troupe::verbs {
namespace {

using namespace std::chrono_literals;
using Batch = std::array<ibv_wc, 16>;

// When the socket or the queue pair ends, the link waits this long for the other, which may still deliver
// data or give a better cause.
constexpr auto grace = 100ms;
// A larger payload is posted at once, so that the device moves it while the owner computes the next one.
constexpr std::size_t batch_bytes = 8192;

// Notices travel on the socket, so they can overtake frames. To restore the order, both ends count
// "arrivals": frames and credits, which each complete one receive. A notice is preceded by an OrderingMark
// with the sender's count, and the receiver holds the notice until it has had that many arrivals.
class VerbsLink final : public Link, LinkObserver, public std::enable_shared_from_this<VerbsLink> {
 public:
  VerbsLink(asio::io_context& io, std::shared_ptr<ConnectionLink> notices, std::unique_ptr<QueuePair> pair)
      : Link(pair->geometry()),
        pair_(std::move(pair)),
        slots_(pair_->slots()),
        sends_(*pair_),
        urgent_(flow_control_.geometry().receive_depth),
        grace_timer_(io),
        linger_timer_(io),
        notices_(std::move(notices)),
        events_(io, pair_->descriptor()) {}

  ~VerbsLink() override {
    stop();
    events_.release();
  }

  [[nodiscard]] std::string_view transport() const override { return "verbs"; }
  [[nodiscard]] PollMode poll_mode() const override { return PollMode::memory; }
  Outbox outbox() override {
    std::byte* const start = slots_.outbox().memory.data();
    return {start == nullptr ? nullptr : start + slots_.payload_at(0), slots_.stride(),
            flow_control_.geometry(), WindowPath::rdma};
  }

  void start(LinkObserver& observer) override {
    observer_ = &observer;
    notices_->start(*this);
    await_event();
  }

  void put(const FrameHeader& header) override {
    put_from(header, {0, slots_.outbox().memory.data() + slots_.payload_at(flow_control_.next_slot_out())});
  }

  void put_from(const FrameHeader& header, LocalAddress payload) override {
    if (!active_) return;
    const LocalBuffer body = locate(payload, header.bytes);
    FrameHeader numbered = header;
    const std::size_t offset = slots_.header_at(flow_control_.send(numbered));
    std::byte* const head = slots_.outbox().memory.data() + offset;
    std::memcpy(head, &numbered, sizeof numbered);
    const RemoteAddress inbox = pair_->peer_inbox();
    sends_.add_frame({head, sizeof numbered, slots_.outbox().local_key()}, body,
                     {inbox.address + offset, inbox.key});
    count_arrival_sent();
    if (header.bytes > batch_bytes) post();
  }

  void copy(const RemoteCopy& copy) override {
    if (!active_) return;
    sends_.add_copy(copy.direction, locate(copy.local, copy.bytes), copy.remote, copy.reported);
    copy_is_last_ = true;
  }

  void release() override {
    credit_awaited_ = credit_awaited_ || urgent_[next_released_];
    next_released_ = (next_released_ + 1) % urgent_.size();
    flow_control_.release();
  }

  // Credit usually travels in a frame's header. It is sent alone if the peer is waiting for it, if half of
  // the slots are owed, or before the loop sleeps.
  void flush() override {
    send_credit_and_post(credit_awaited_ ? 1 : std::max(flow_control_.geometry().receive_depth / 2, 1U));
  }

  // The peer gets no completion for a copy. If a copy was the last work, a credit is therefore sent after it
  // even if none is owed, so that the notice has an arrival to wait for.
  void notify(const Notice& notice) override {
    send_credit_and_post(copy_is_last_ ? 0 : 1);
    if (active_ && std::exchange(marked_, arrivals_sent_) != arrivals_sent_)
      notices_->notify(OrderingMark{marked_});
    notices_->notify(notice);
    notices_->flush();
  }

  void expose(const std::shared_ptr<WindowMemory>& window) override {
    const MemoryRegion& region = *(windows_[window->id()] = pair_->device().register_memory(window));
    notify(WindowExposed{window->id(), window->bytes(), true,
                         reinterpret_cast<std::uintptr_t>(window->data()), region.remote_key()});
  }

  void withdraw(std::uint64_t window) override { windows_.erase(window); }

  // A mark of -1 tells the peer that access is being revoked. It is sent first, so that the peer expects the
  // failures of its work that follow.
  void revoke_access() override {
    notices_->notify(OrderingMark{-1});
    notices_->flush();
    stop_on_purpose();
  }

  void poll() override {
    if (observer_ == nullptr) return;
    try {
      take_completions();
      while (observer_ != nullptr && !held_.empty() && (!active_ || held_.front().after <= arrivals_)) {
        Notice notice = std::move(held_.front().notice);
        held_.pop_front();
        observer_->on_notice(std::move(notice));
      }
      if (socket_end_ && held_.empty()) end(cause());
    } catch (const Error& error) {
      end(error);
    }
  }

  // A request for an event cannot be withdrawn, so there is no `disarm`. At worst one needless event comes.
  void arm() override {
    send_credit_and_post(1);
    guarded([&] { pair_->request_event(); });
  }

  void close(Seconds linger) override {
    send_credit_and_post(1);
    closing_ = true;
    if (active_ && !sends_.idle()) sends_.add_probe();
    post();
    linger_timer_.expires_after(0s);
    await_delivery(deadline_after(linger));
  }

 private:
  struct HeldNotice {
    std::int64_t after;
    Notice notice;
  };

  [[nodiscard]] LocalBuffer locate(LocalAddress local, std::size_t bytes) const {
    if (bytes == 0) return {};
    if (local.window == 0 && slots_.outbox().holds(local.data, bytes))
      return {local.data, bytes, slots_.outbox().local_key()};
    const auto known = windows_.find(local.window);
    if (known == windows_.end() || !known->second->holds(local.data, bytes))
      throw Error(ErrorCode::internal, "an RDMA transfer lies outside the memory of its link");
    return {local.data, bytes, known->second->local_key(), known->second};
  }

  // Every frame and every credit tells the peer of all the slots that have been released so far.
  void count_arrival_sent() {
    ++arrivals_sent_;
    credit_sent_ = flow_control_.released();
    credit_awaited_ = false;
    copy_is_last_ = false;
  }

  void send_credit_and_post(std::uint32_t min_credit) {
    if (active_ && !closing_ && flow_control_.released() - credit_sent_ >= min_credit) {
      sends_.add_credit(flow_control_.released());
      count_arrival_sent();
    }
    post();
  }

  void post() {
    guarded([&] { sends_.post(); });
  }

  // No event comes for completions that are left in the queue. So this stops before the queue is empty only
  // if it has delivered frames, because those make the loop poll again.
  void take_completions() {
    const std::uint32_t first_frame = flow_control_.next_sequence_in();
    const std::uint64_t copies = sends_.reported_copies();
    Batch room;
    for (bool more = true; more && active_;) {
      const std::span<const ibv_wc> batch = pair_->poll(room);
      if (batch.empty()) break;
      for (std::size_t i = 0; i < batch.size() && active_; ++i)
        batch[i].status == IBV_WC_SUCCESS ? take(batch[i]) : fail(error_in(batch.subspan(i)));
      post();
      more = batch.size() == room.size() && flow_control_.next_sequence_in() - first_frame <= urgent_.size();
    }
    if (sends_.reported_copies() != copies) observer_->on_copied(sends_.reported_copies());
  }

  void take(const ibv_wc& completion) {
    if (completion.wr_id != QueuePair::receive_id) {
      sends_.complete(completion.wr_id);
      return;
    }
    ++arrivals_;
    if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM && !urgent_.empty()) {
      take_frame();
    } else if (completion.opcode != IBV_WC_RECV || (completion.wc_flags & IBV_WC_WITH_IMM) == 0) {
      throw Error(ErrorCode::protocol, "an RDMA message is neither a frame nor a credit");
    } else if (flow_control_.update_freed(be32toh(completion.imm_data))) {
      observer_->on_credit();
    }
  }

  void take_frame() {
    const std::size_t slot = flow_control_.next_slot_in();
    const std::byte* const inbox = slots_.inbox().memory.data();
    FrameHeader header;
    std::memcpy(&header, inbox + slots_.header_at(slot), sizeof header);
    // The peer can still change the header in the inbox, so the compiler must not read it again after the
    // check.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    flow_control_.check(header);
    urgent_[slot] = header.urgent != 0;
    observer_->on_frame({flow_control_.receive(header), inbox + slots_.payload_at(slot)});
  }

  // Finds the completion that caused a failure. A failure flushes both queues, and flushed receives may be
  // reported before it.
  Error error_in(std::span<const ibv_wc> batch) {
    ibv_wc failed = batch.front();
    for (Batch room; !batch.empty() && failed.status == IBV_WC_WR_FLUSH_ERR; batch = pair_->poll(room)) {
      for (const ibv_wc& each : batch) {
        if (failed.status == IBV_WC_WR_FLUSH_ERR && each.status != IBV_WC_SUCCESS) failed = each;
      }
    }
    return {
        failed.status == IBV_WC_RETRY_EXC_ERR ? ErrorCode::peer_lost : ErrorCode::system,
        fmt::format("RDMA from {} ended with status {}, \"{}\", vendor code {}", describe(pair_->source()),
                    static_cast<int>(failed.status), ibv_wc_status_str(failed.status), failed.vendor_err)};
  }

  // Records a failure of `body` for the loop to report later, since the observer must not be called from
  // here.
  template <class Body>
  void guarded(Body body) {
    try {
      if (active_) body();
    } catch (const Error& error) {
      fail(error);
    }
  }

  void fail(const Error& error) {
    failure_ = error;
    stop();
    await_grace();
  }

  void stop() {
    if (!std::exchange(active_, false)) return;
    pair_->halt();
    sends_.abandon();
  }

  // Errors that result from revoking access are expected, and the link goes on carrying notices.
  void stop_on_purpose() {
    stop();
    failure_.reset();
  }

  [[nodiscard]] Error cause() const {
    if (!socket_end_) return *failure_;
    if (!failure_ || socket_end_->code() != ErrorCode::peer_lost) return *socket_end_;
    return {ErrorCode::peer_lost, fmt::format("{}, after {}", socket_end_->what(), failure_->what())};
  }

  void end(const Error& why) {
    stop();
    if (observer_ != nullptr) std::exchange(observer_, nullptr)->on_end(why);
  }

  template <class Body>
  auto while_alive(Body body) {
    return [weak = weak_from_this(), body](asio::error_code cancelled) {
      const std::shared_ptr<VerbsLink> self = weak.lock();
      if (!cancelled && self && self->observer_ != nullptr) body();
    };
  }

  void await_event() {
    events_.async_wait(asio::posix::stream_descriptor::wait_read, while_alive([this] {
                         guarded([&] { pair_->take_events(); });
                         poll();
                         if (active_) await_event();
                       }));
  }

  void await_grace() {
    grace_timer_.expires_after(grace);
    grace_timer_.async_wait(while_alive([this] {
      poll();
      if (!failure_ && !socket_end_) return;
      stop();
      poll();
      end(cause());
    }));
  }

  void await_delivery(Clock::time_point deadline) {
    linger_timer_.async_wait(while_alive([this, deadline] {
      poll();
      if (const Clock::time_point now = Clock::now(); sends_.idle() || now >= deadline) {
        notices_->close(deadline - now);
      } else {
        linger_timer_.expires_after(1ms);
        await_delivery(deadline);
      }
    }));
  }

  // These four observe the socket, which has no slots and so reports only notices and its end.
  void on_frame(Frame /*frame*/) override {}
  void on_credit() override {}

  void on_notice(Notice notice) override {
    const OrderingMark* const mark = std::get_if<OrderingMark>(&notice);
    if (mark == nullptr) {
      held_.push_back({arrivals_due_, std::move(notice)});
    } else if (mark->arrivals >= 0) {
      arrivals_due_ = mark->arrivals;
    } else {
      poll();
      stop_on_purpose();
    }
    poll();
  }

  void on_end(const Error& why) override {
    socket_end_ = why;
    await_grace();
    poll();
  }

  std::unique_ptr<QueuePair> pair_;
  const Slots& slots_;
  SendQueue sends_;
  std::map<std::uint64_t, std::shared_ptr<const MemoryRegion>> windows_;
  LinkObserver* observer_ = nullptr;
  /// False once the queue pair has halted.
  bool active_ = true;
  bool closing_ = false;

  /// For each inbox slot, whether the sender of its frame is waiting for the credit.
  std::vector<bool> urgent_;
  std::size_t next_released_ = 0;
  std::uint32_t credit_sent_ = 0;
  bool credit_awaited_ = false;

  /// True if no frame or credit has been sent since the last copy.
  bool copy_is_last_ = false;
  std::int64_t arrivals_sent_ = 0;
  std::int64_t marked_ = 0;
  std::int64_t arrivals_ = 0;
  std::int64_t arrivals_due_ = 0;
  /// Notices that came before the arrivals that they must follow.
  std::deque<HeldNotice> held_;

  /// Why the queue pair failed, and why the socket ended.
  std::optional<Error> failure_;
  std::optional<Error> socket_end_;
  asio::steady_timer grace_timer_;
  asio::steady_timer linger_timer_;
  std::shared_ptr<ConnectionLink> notices_;
  /// It borrows the queue pair's descriptor, and is the last member so that no later constructor can throw
  /// and make it close that descriptor.
  asio::posix::stream_descriptor events_;
};

}  // namespace

std::shared_ptr<Link> make_link(asio::io_context& io, std::shared_ptr<ConnectionLink> notices,
                                std::unique_ptr<QueuePair> pair) {
  if (!pair->geometry().has_slots()) return notices;
  return std::make_shared<VerbsLink>(io, std::move(notices), std::move(pair));
}

}  // namespace troupe::verbs
