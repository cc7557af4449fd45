#include "transport/shm/shm_link.hpp"

#include <fmt/core.h>

#include "platform/os/cpu_hints.hpp"
#include "platform/os/log.hpp"
#include "platform/os/window_memory.hpp"
#include "transport/buffer_exchange.hpp"
#include "transport/shm/ring.hpp"

namespace troupe::shm {
namespace {

Ring ring_at(const Mapping& memory, bool first, std::uint32_t other_depth, std::uint32_t slot_bytes) {
  return {memory.get() + (first || !memory ? 0 : RingLayout(slot_bytes).bytes(other_depth)), slot_bytes};
}

class ShmLink final : public Link, LinkObserver {
 public:
  ShmLink(std::shared_ptr<ConnectionLink> notices, Mapping memory, Geometry geometry, Side side,
          std::shared_ptr<LocalPeer> peer)
      : Link(geometry),
        memory_(std::move(memory)),
        out_(ring_at(memory_, side == Side::dialler, geometry.receive_depth, geometry.slot_bytes)),
        in_(ring_at(memory_, side == Side::listener, geometry.send_depth, geometry.slot_bytes)),
        buffer_exchange_(memory_ ? memory_.get() + buffers_offset(geometry) : nullptr, geometry,
                         out_.buffer_refs(), in_.buffer_refs(), side == Side::dialler),
        notices_(std::move(notices)),
        peer_(std::move(peer)) {}

  [[nodiscard]] std::string_view transport() const override { return "shm"; }
  [[nodiscard]] PollMode poll_mode() const override { return memory_ ? PollMode::memory : PollMode::nothing; }
  Outbox outbox() override {
    return {memory_ ? out_.payload(0) : nullptr, out_.stride(), flow_control_.geometry(), WindowPath::mapped,
            &buffer_exchange_};
  }

  void start(LinkObserver& observer) override {
    observer_ = &observer;
    notices_->start(*this);
    peer_->end_on_death(notices_->connection());
  }

  void put(const FrameHeader& header) override {
    // The header is copied field by field. A wide load of fields that were just stored cannot be forwarded
    // from the store buffer, and would wait for the payload's stores too.
    SlotHead& head = out_.head(flow_control_.next_slot_out());
    const std::uint32_t sequence = flow_control_.next_sequence_out();
    head.header.signature = header.signature;
    head.header.bytes = header.bytes;
    head.header.kind = header.kind;
    head.header.urgent = header.urgent;
    head.header.exchanged = header.exchanged;
    head.header.turn = header.turn;
    flow_control_.send(head.header);
    head.ready.store(sequence + 1, std::memory_order_release);
    has_put_ = true;
    if (header.urgent != 0) last_urgent_ = flow_control_.sent();
    if (flow_control_.credits() == 0) return;
    // Take the next slot's cache lines now, so that writing the next frame need not wait for them.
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
    if (!is_polled_) return resume_and_flush();
    if (has_put_ || may_owe_wakeup()) {
      released_at_fence_ = flow_control_.released();
      std::atomic_thread_fence(std::memory_order_seq_cst);  // see RingState::asleep
    }
    const std::uint32_t sleep_id = out_.state().asleep.load(std::memory_order_relaxed);
    const bool should_wake = std::exchange(has_put_, false) || sleep_id % 2 == 1;
    if (sleep_id != 0 && sleep_id != last_sleep_woken_ && should_wake) wake_peer(sleep_id);
  }

  // This takes at most one frame, since reading the next slot early would take its cache line from the
  // writer.
  [[gnu::flatten]] void poll() override {
    if (observer_ == nullptr) return;
    try {
      take_frame();
      // Incoming frames also carry credit. Reading the peer's counter costs a cache miss, so it is read only
      // when this end is waiting for credit.
      if (needs_credit() &&
          flow_control_.update_freed(out_.state().released.load(std::memory_order_acquire))) {
        observer_->on_credit();
      }
    } catch (const Error& error) {
      end(error);
    }
  }

  void arm() override { request_wakeup(needs_credit() ? 1 : 0); }
  void disarm() override { in_.state().asleep.store(0, std::memory_order_relaxed); }

  bool suspend_polling() override {
    const std::uint32_t frames = flow_control_.next_sequence_out() + flow_control_.next_sequence_in();
    if (std::exchange(frames_at_last_check_, frames) != frames || needs_credit()) return false;
    request_wakeup(RingState::suspended);
    // A frame that was published before the request rings no doorbell.
    is_polled_ = has_frame();
    if (is_polled_) disarm();
    return !is_polled_;
  }

  void close(Seconds linger) override { notices_->close(linger); }

 private:
  [[nodiscard]] bool needs_credit() const {
    return (flow_control_.credits() == 0 && flow_control_.geometry().send_depth > 0) ||
           flow_control_.freed() < last_urgent_;
  }

  // Whether the peer may be asleep for want of slots that this end has released since its last fence. The
  // peer waits for slots only if it has filled the ring, or has sent an urgent frame.
  [[nodiscard]] bool may_owe_wakeup() const {
    const bool may_be_waiting =
        flow_control_.next_sequence_in() - released_at_fence_ >= flow_control_.geometry().receive_depth ||
        static_cast<std::int32_t>(last_urgent_in_ - released_at_fence_) > 0;
    return may_be_waiting && flow_control_.released() != released_at_fence_;
  }

  [[nodiscard]] bool has_frame() const {
    return in_.head(flow_control_.next_slot_in()).ready.load(std::memory_order_acquire) ==
           flow_control_.next_sequence_in() + 1;
  }

  void request_wakeup(std::uint32_t flags) {
    sleeps_ = sleeps_ % (1U << 29) + 1;
    in_.state().asleep.store(sleeps_ * 2 | flags, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }

  void resume_polling() {
    if (!memory_ || std::exchange(is_polled_, true)) return;
    disarm();
    if (observer_ != nullptr) observer_->on_polling_resumed();
  }

  // This is apart from `flush` so that a small call's flush needs no stack frame.
  [[gnu::noinline]] void resume_and_flush() {
    resume_polling();
    if (is_polled_) flush();
  }

  [[gnu::noinline]] void wake_peer(std::uint32_t sleep_id) {
    last_sleep_woken_ = sleep_id;
    (sleep_id & RingState::suspended) != 0 ? notices_->ring_doorbell() : peer_->wake();
  }

  void map_window(WindowExposed& exposed) {
    try {
      std::vector<FileDescriptor> files = notices_->take_descriptors();
      if (files.size() != 1) throw Error(ErrorCode::protocol, "a window came without its memory");
      exposed.mapped = std::make_shared<WindowMemory>(exposed.window, exposed.bytes, std::move(files[0]));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::system) throw;
      warn_unless_repeated(
          fmt::format("copying through buffers instead of reaching a peer's window: {}", error.what()));
      exposed.direct = false;
    }
  }

  void poll_whole_ring() {
    for (std::uint32_t frames = 0; frames < flow_control_.geometry().receive_depth; ++frames) poll();
  }

  void take_frame() {
    const std::size_t slot = flow_control_.next_slot_in();
    const SlotHead& head = in_.head(slot);
    // This fetches a small payload's cache line at the same time as its header's.
    __builtin_prefetch(in_.payload(slot));
    if (!has_frame()) return;
    const FrameHeader header = head.header;
    // The peer can still change the shared header, so the compiler must not read it again after the check.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    flow_control_.check(header);
    const std::byte* const payload =
        header.exchanged != 0 ? buffer_exchange_.payload(slot, header.bytes) : in_.payload(slot);
    const FrameHeader* const copy = flow_control_.receive(header);
    if (header.urgent != 0) last_urgent_in_ = flow_control_.next_sequence_in();
    if (may_owe_wakeup()) flush();
    observer_->on_frame({copy, payload});
  }

  [[gnu::noinline]] void end(const Error& cause) {
    if (observer_ != nullptr) std::exchange(observer_, nullptr)->on_end(cause);
  }

  // These four observe `notices_`, which has no slots and so reports only its doorbell, notices and its end.
  // Frames that were put before a notice or the end are delivered first.
  void on_frame(Frame /*frame*/) override {}
  void on_credit() override { resume_polling(); }
  void on_notice(Notice notice) override {
    poll_whole_ring();
    if (auto* exposed = std::get_if<WindowExposed>(&notice); exposed != nullptr && exposed->direct)
      map_window(*exposed);
    if (observer_ != nullptr) observer_->on_notice(std::move(notice));
  }
  void on_end(const Error& cause) override {
    poll_whole_ring();
    end(cause);
  }

  Mapping memory_;
  Ring out_;
  Ring in_;
  BufferExchange buffer_exchange_;
  LinkObserver* observer_ = nullptr;
  /// False if the link has no rings, or polling is suspended.
  bool is_polled_ = memory_ != nullptr;
  bool has_put_ = false;
  /// The number of frames in both directions at the last `suspend_polling`.
  std::uint32_t frames_at_last_check_ = 0;
  /// The number of frames up to and including the latest urgent one, whose release the owner waits for.
  std::uint64_t last_urgent_ = 0;
  /// The same for the peer's frames, and the number of those that this end had released at its last fence.
  std::uint32_t last_urgent_in_ = 0;
  std::uint32_t released_at_fence_ = 0;
  /// The value of the peer's `asleep` word when it was last woken, so that each sleep costs one system call.
  std::uint32_t last_sleep_woken_ = 0;
  std::uint32_t sleeps_ = 0;
  std::shared_ptr<ConnectionLink> notices_;
  std::shared_ptr<LocalPeer> peer_;
};

}  // namespace

std::shared_ptr<Link> make_link(std::shared_ptr<ConnectionLink> notices, Mapping memory, Geometry geometry,
                                Side side, std::shared_ptr<LocalPeer> peer) {
  return std::make_shared<ShmLink>(std::move(notices), std::move(memory), geometry, side, std::move(peer));
}

}  // namespace troupe::shm
