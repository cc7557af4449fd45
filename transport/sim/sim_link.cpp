#include "transport/sim/sim_link.hpp"

#include <utility>

#include "messages/wire.hpp"
#include "platform/os/memory.hpp"
#include "platform/os/window_memory.hpp"
#include "transport/sim/socket_payloads.hpp"

namespace troupe::sim {
namespace {

// Reuses slot memory across links, because mapping fresh pages would cost more than all the rest of a run.
std::shared_ptr<std::byte> borrow_slots(std::size_t bytes) {
  static std::map<std::size_t, std::vector<Mapping>> spare;
  if (bytes == 0) return nullptr;
  std::vector<Mapping>& fitting = spare[bytes];
  if (fitting.empty()) fitting.push_back(map_private(bytes));
  std::byte* const slots = fitting.back().release();
  fitting.pop_back();
  return {slots, [&fitting, bytes](std::byte* used) { fitting.emplace_back(used, Unmap{bytes}); }};
}

// The flow control of a socket's end must accept the frames that the window lets the peer send.
Geometry with_window(Geometry geometry, Medium medium) {
  if (medium == Medium::socket && geometry.receive_depth > 0) geometry.receive_depth += socket_window;
  return geometry;
}

class SimLink final : public Link, public std::enable_shared_from_this<SimLink> {
 public:
  SimLink(std::shared_ptr<Pipe> pipe, Geometry geometry, Medium medium)
      : Link(with_window(geometry, medium)),
        pipe_(std::move(pipe)),
        simulator_(pipe_->local.simulator),
        in_memory_(medium == Medium::memory),
        credit_batch_(in_memory_ ? 1 : std::max(geometry.receive_depth / 2, 1U)) {
    if (medium == Medium::socket) {
      payloads_.emplace();
    } else {
      slots_ = borrow_slots(std::size_t{geometry.send_depth} * geometry.slot_bytes);
    }
  }
  ~SimLink() override { pipe_->read_with(nullptr); }

  [[nodiscard]] std::string_view transport() const override { return "sim"; }
  [[nodiscard]] PollMode poll_mode() const override { return PollMode::nothing; }
  Outbox outbox() override {
    if (payloads_)
      return {.geometry = flow_control_.geometry(), .borrower = &*payloads_, .allocator = &*payloads_};
    return {slots_.get(), flow_control_.geometry().slot_bytes, flow_control_.geometry(),
            in_memory_ ? WindowPath::mapped : WindowPath::none};
  }

  void start(LinkObserver& observer) override {
    observer_ = &observer;
    pipe_->read_with([this](Packet packet) { on_packet(std::move(packet)); });
  }

  void put(const FrameHeader& header) override {
    if (flow_control_.credits() == 0)
      simulator_.fail("process {} sent a frame without credit", pipe_->local.id);
    FrameHeader numbered = header;
    const std::size_t start = flow_control_.send(numbered) * flow_control_.geometry().slot_bytes;
    credit_reported_ = numbered.freed;
    unflushed_.emplace_back(payloads_ ? payloads_->send(numbered)
                                      : FramePacket{numbered, {slots_, slots_.get() + start}});
  }

  void release() override {
    flow_control_.release();
    if (payloads_) payloads_->release();
  }
  void notify(const Notice& notice) override { unflushed_.emplace_back(notice); }

  void expose(const std::shared_ptr<WindowMemory>& window) override {
    notify(WindowExposed{
        .window = window->id(),
        .bytes = window->bytes(),
        .direct = true,
        .mapped = std::make_shared<WindowMemory>(window->id(), window->bytes(), window->file())});
  }

  void flush() override {
    for (Packet& packet : unflushed_) pipe_->send(std::move(packet));
    unflushed_.clear();
    frames_flushed_ = flow_control_.next_sequence_out();
    if (freeable() != flow_control_.freed() && !std::exchange(freeing_timer_set_, true))
      later(simulator_.wake_delay(), &SimLink::free_sent_slots);
    return_credit(credit_batch_);
    if (flow_control_.released() == credit_reported_ || std::exchange(credit_timer_set_, true)) return;
    later(simulator_.latency(), &SimLink::return_owed_credit);
  }

  void close(Seconds linger) override {
    flush();
    linger_until_ = deadline_after(linger);
    later(pipe_->time_to_drain(), &SimLink::await_delivery);
  }

 private:
  void await_delivery() {
    const bool stuck = simulator_.is_partitioned(pipe_->local, pipe_->remote);
    if (stuck && Clock::now() < linger_until_) return later(Seconds(0.1), &SimLink::await_delivery);
    pipe_->hang_up(stuck);
    end({ErrorCode::closed, "the link is closed"});
  }

  /// How many of this end's frames no longer need their slots.
  [[nodiscard]] std::uint32_t freeable() const {
    return payloads_ ? std::min(frames_flushed_, released_by_peer_ + socket_window) : released_by_peer_;
  }

  void free_sent_slots() {
    freeing_timer_set_ = false;
    if (flow_control_.update_freed(freeable())) observer_->on_credit();
  }

  void return_owed_credit() {
    flush();
    return_credit(1);
    credit_timer_set_ = false;
  }

  void later(Seconds delay, void (SimLink::*callback)()) {
    pipe_->local.after(delay, [weak = weak_from_this(), callback] {
      if (const auto self = weak.lock(); self && !self->ended_) (*self.*callback)();
    });
  }

  void return_credit(std::uint32_t min_owed) {
    if (flow_control_.released() - credit_reported_ >= min_owed)
      pipe_->send(CreditPacket{credit_reported_ = flow_control_.released()});
  }

  void on_packet(Packet packet) {
    const std::pair route(pipe_->remote.id, pipe_->local.id);
    simulator_.add_to_digest(packet.index());
    if (auto* const frame = std::get_if<FramePacket>(&packet)) {
      const FrameHeader& header = frame->header;
      simulator_.add_to_digest(header.signature.call << 32 | header.bytes);
      if (simulator_.logs()) {
        simulator_.log("{} > {}: frame {} of kind {}, {} bytes, for {}", route.first, route.second,
                       header.sequence, static_cast<int>(header.kind), header.bytes,
                       describe(header.signature));
      }
      flow_control_.check(header);
      released_by_peer_ = std::max(released_by_peer_, header.freed);
      flow_control_.update_freed(freeable());
      remote_slots_ = frame->payload;
      observer_->on_frame(
          {flow_control_.receive(header), payloads_ ? payloads_->receive(*frame) : remote_slots_.get()});
    } else if (const auto* const freed = std::get_if<CreditPacket>(&packet)) {
      released_by_peer_ = std::max(released_by_peer_, freed->count);
      if (flow_control_.update_freed(freeable())) observer_->on_credit();
    } else if (auto* const notice = std::get_if<Notice>(&packet)) {
      simulator_.add_to_digest(notice->index());
      if (simulator_.logs() && !std::holds_alternative<Heartbeat>(*notice))
        simulator_.log("{} > {}: notice {}", route.first, route.second, encode(*notice));
      observer_->on_notice(std::move(*notice));
    } else {
      simulator_.log("{} > {}: a link ends", route.first, route.second);
      end(pipe_->cause_of(std::get<HangUp>(packet)));
    }
  }

  void end(const Error& cause) {
    ended_ = true;
    pipe_->read_with(nullptr);
    pipe_->hang_up(false);
    observer_->on_end(cause);
  }

  std::shared_ptr<Pipe> pipe_;
  Simulator& simulator_;
  bool in_memory_;
  /// How many released slots make it worth sending credit at once.
  std::uint32_t credit_batch_;
  // A socket has `payloads_`, and any other medium has `slots_`.
  std::optional<SocketPayloads> payloads_;
  std::shared_ptr<std::byte> slots_;
  /// Keeps the peer's slots alive, so that frames that have arrived stay readable after their sender has
  /// gone.
  std::shared_ptr<const std::byte> remote_slots_;
  std::vector<Packet> unflushed_;
  LinkObserver* observer_ = nullptr;
  Clock::time_point linger_until_;
  std::uint32_t credit_reported_ = 0;
  /// A timer is set to return the credit that is owed, as a real loop does before it sleeps.
  bool credit_timer_set_ = false;
  std::uint32_t frames_flushed_ = 0;
  std::uint32_t released_by_peer_ = 0;
  bool freeing_timer_set_ = false;
  bool ended_ = false;
};

}  // namespace

std::shared_ptr<Link> make_link(std::shared_ptr<Pipe> pipe, Geometry geometry, Medium medium) {
  return std::make_shared<SimLink>(std::move(pipe), geometry, medium);
}

}  // namespace troupe::sim
