#include "transport/shm/shm_link.hpp"

#include <fmt/core.h>

#include "platform/os/cpu_hints.hpp"
#include "platform/os/log.hpp"
#include "platform/os/window_memory.hpp"
#include "transport/buffer_exchange.hpp"

namespace troupe::shm {
namespace {

Ring ring_at(const Mapping& memory, bool first, std::uint32_t other_depth, std::uint32_t slot_bytes) {
  return {memory.get() + (first || !memory ? 0 : RingLayout(slot_bytes).bytes(other_depth)), slot_bytes};
}

class ShmLink final : public Link, LinkObserver {
 public:
  ShmLink(Socket socket, Mapping memory, Geometry geometry, Side side, std::shared_ptr<LocalPeer> peer)
      : Link(geometry),
        memory_(std::move(memory)),
        out_(ring_at(memory_, side == Side::dialler, geometry.receive_depth, geometry.slot_bytes)),
        in_(ring_at(memory_, side == Side::listener, geometry.send_depth, geometry.slot_bytes)),
        barter_(memory_ ? memory_.get() + buffers_offset(geometry) : nullptr, geometry, out_, in_,
                side == Side::dialler),
        notices_(std::make_shared<SocketLink>(std::move(socket), Geometry{})),
        peer_(std::move(peer)) {}

  [[nodiscard]] std::string_view transport() const override { return "shm"; }
  [[nodiscard]] PollMode poll_mode() const override { return memory_ ? PollMode::memory : PollMode::nothing; }
  Outbox outbox() override {
    return {memory_ ? out_.payload(0) : nullptr, out_.stride(), flow_control_.geometry(), WindowPath::mapped,
            &barter_};
  }

  void start(LinkObserver& observer) override {
    observer_ = &observer;
    notices_->start(*this);
    peer_->guard(notices_);
  }

  void put(const FrameHeader& header) override {
    // Field by field: a wide load of fields that were just stored would wait for the payload's stores too.
    SlotHead& head = out_.head(flow_control_.next_slot_out());
    const std::uint32_t sequence = flow_control_.next_sequence_out();
    head.header.signature = header.signature;
    head.header.bytes = header.bytes;
    head.header.kind = header.kind;
    head.header.urgent = header.urgent;
    head.header.exchanged = header.exchanged;
    flow_control_.send(head.header);
    head.ready.store(sequence + 1, std::memory_order_release);
    has_put_ = true;
    if (header.urgent != 0) awaited_ = flow_control_.sent();
    if (flow_control_.credits() == 0) return;
    // The next frame's stores then wait for nothing, unless the reader has come to spin there.
    prefetch_to_write(&out_.head(flow_control_.next_slot_out()));
    prefetch_to_write(out_.payload(flow_control_.next_slot_out()));
  }

  void release() override {
    flow_control_.release();
    in_.state().released.store(flow_control_.released(), std::memory_order_release);
  }

  void notify(const Notice& notice) override {
    notices_->notify(notice);
    notices_->flush();
  }

  void expose(const std::shared_ptr<WindowMemory>& window) override {
    notices_->notify_with_descriptor(WindowExposed{window->id(), window->bytes(), true},
                                     {window, &window->file()});
    notices_->flush();
  }

  void flush() override {
    if (!memory_) return;
    std::atomic_thread_fence(std::memory_order_seq_cst);  // see RingState::asleep
    const std::uint32_t sleep = out_.state().asleep.load(std::memory_order_relaxed);
    const bool awaited = std::exchange(has_put_, false) || sleep % 2 == 1;
    if (sleep == 0 || sleep == last_sleep_rung_ || !awaited) return;
    last_sleep_rung_ = sleep;
    peer_->ring();
  }

  // One frame a turn. A look at the next slot would take its line from the writer.
  [[gnu::flatten]] void poll() override {
    if (observer_ == nullptr) return;
    try {
      take_frame();
      // Frames bring credit with them. The peer's counter costs a cache miss, so it is read only in need.
      if (starved() && flow_control_.update_freed(out_.state().released.load(std::memory_order_acquire))) {
        observer_->on_credit();
      }
    } catch (const Error& error) {
      end(error);
    }
  }

  void arm() override {
    sleeps_ = sleeps_ % (1U << 30) + 1;
    in_.state().asleep.store(sleeps_ * 2 + (starved() ? 1 : 0), std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }

  void disarm() override { in_.state().asleep.store(0, std::memory_order_relaxed); }
  void close(Seconds linger) override { notices_->close(linger); }

 private:
  [[nodiscard]] bool starved() const {
    return (flow_control_.credits() == 0 && flow_control_.geometry().send_depth > 0) ||
           flow_control_.freed() < awaited_;
  }

  void map(WindowExposed& exposed) {
    try {
      exposed.mapped =
          std::make_shared<WindowMemory>(exposed.window, exposed.bytes, notices_->take_descriptor());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::system) throw;
      warn_once(fmt::format("copying through buffers instead of reaching a peer's window: {}", error.what()));
      exposed.direct = false;
    }
  }

  void poll_a_lap() {
    for (std::uint32_t frames = 0; frames < flow_control_.geometry().receive_depth; ++frames) poll();
  }

  void take_frame() {
    const std::size_t slot = flow_control_.next_slot_in();
    const SlotHead& head = in_.head(slot);
    __builtin_prefetch(in_.payload(slot));  // a small payload's line then comes together with its header's
    if (head.ready.load(std::memory_order_acquire) != flow_control_.next_sequence_in() + 1) return;
    const FrameHeader header = head.header;
    std::atomic_signal_fence(
        std::memory_order_seq_cst);  // what is checked must be this copy, not a second read
    flow_control_.check(header);
    const std::byte* const payload =
        header.exchanged != 0 ? barter_.payload(slot, header.bytes) : in_.payload(slot);
    observer_->on_frame({flow_control_.receive(header), payload});
  }

  [[gnu::noinline]] void end(const Error& cause) {
    if (observer_ != nullptr) std::exchange(observer_, nullptr)->on_end(cause);
  }

  // The socket has no slots, so only notices and its end come from it. Frames put before them go first.
  void on_frame(Frame /*frame*/) override {}
  void on_credit() override {}
  void on_notice(Notice notice) override {
    poll_a_lap();
    if (auto* exposed = std::get_if<WindowExposed>(&notice); exposed != nullptr && exposed->direct)
      map(*exposed);
    if (observer_ != nullptr) observer_->on_notice(std::move(notice));
  }
  void on_end(const Error& cause) override {
    poll_a_lap();
    end(cause);
  }

  Mapping memory_;
  Ring out_;
  Ring in_;
  BufferExchange barter_;
  LinkObserver* observer_ = nullptr;
  bool has_put_ = false;
  /// The count of frames up to the last urgent one.
  std::uint64_t awaited_ = 0;
  std::uint32_t last_sleep_rung_ = 0;
  std::uint32_t sleeps_ = 0;
  std::shared_ptr<SocketLink> notices_;
  std::shared_ptr<LocalPeer> peer_;
};

}  // namespace

std::shared_ptr<Link> make_link(Socket socket, Mapping memory, Geometry geometry, Side side,
                                std::shared_ptr<LocalPeer> peer) {
  return std::make_shared<ShmLink>(std::move(socket), std::move(memory), geometry, side, std::move(peer));
}

}  // namespace troupe::shm
