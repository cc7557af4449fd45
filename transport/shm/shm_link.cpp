#include "transport/shm/shm_link.hpp"

#include <fmt/core.h>

#include "platform/log.hpp"
#include "platform/processor.hpp"
#include "platform/segment.hpp"
#include "transport/shm/barter.hpp"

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
  [[nodiscard]] Watch watch() const override { return memory_ ? Watch::memory : Watch::nothing; }
  Outbox outbox() override {
    return {memory_ ? out_.payload(0) : nullptr, out_.stride(), ledger_.geometry(), WindowPath::mapped,
            &barter_};
  }

  void start(LinkObserver& observer) override {
    observer_ = &observer;
    notices_->start(*this);
    peer_->guard(notices_);
  }

  void put(const FrameHeader& header) override {
    // Field by field: a wide load of fields that were just stored would wait for the payload's stores too.
    SlotHead& head = out_.head(ledger_.next_slot_out());
    const std::uint32_t sequence = ledger_.next_sequence_out();
    head.header.signature = header.signature;
    head.header.bytes = header.bytes;
    head.header.kind = header.kind;
    head.header.urgent = header.urgent;
    head.header.traded = header.traded;
    ledger_.send(head.header);
    head.ready.store(sequence + 1, std::memory_order_release);
    has_put_ = true;
    if (header.urgent != 0) awaited_ = ledger_.sent();
    if (ledger_.credits() == 0) return;
    // The next frame's stores then wait for nothing, unless the reader has come to spin there.
    prefetch_to_write(&out_.head(ledger_.next_slot_out()));
    prefetch_to_write(out_.payload(ledger_.next_slot_out()));
  }

  void release() override {
    ledger_.release();
    in_.state().released.store(ledger_.released(), std::memory_order_release);
  }

  void notify(const Notice& notice) override {
    notices_->notify(notice);
    notices_->flush();
  }

  void expose(const std::shared_ptr<Segment>& window) override {
    notices_->notify_with(Exposed{window->id(), window->bytes(), true}, {window, &window->file()});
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
      if (starved() && ledger_.learn_freed(out_.state().released.load(std::memory_order_acquire))) {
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
    return (ledger_.credits() == 0 && ledger_.geometry().send_depth > 0) || ledger_.freed() < awaited_;
  }

  void map(Exposed& exposed) {
    try {
      exposed.mapped = std::make_shared<Segment>(exposed.window, exposed.bytes, notices_->take_descriptor());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::system) throw;
      warn_once(fmt::format("copying through buffers instead of reaching a peer's window: {}", error.what()));
      exposed.direct = false;
    }
  }

  void poll_a_lap() {
    for (std::uint32_t frames = 0; frames < ledger_.geometry().receive_depth; ++frames) poll();
  }

  void take_frame() {
    const std::size_t slot = ledger_.next_slot_in();
    const SlotHead& head = in_.head(slot);
    __builtin_prefetch(in_.payload(slot));  // a small payload's line then comes together with its header's
    if (head.ready.load(std::memory_order_acquire) != ledger_.next_sequence_in() + 1) return;
    const FrameHeader header = head.header;
    std::atomic_signal_fence(
        std::memory_order_seq_cst);  // what is checked must be this copy, not a second read
    ledger_.check(header);
    const std::byte* const payload =
        header.traded != 0 ? barter_.payload(slot, header.bytes) : in_.payload(slot);
    observer_->on_frame({ledger_.receive(header), payload});
  }

  [[gnu::noinline]] void end(const Error& cause) {
    if (observer_ != nullptr) std::exchange(observer_, nullptr)->on_end(cause);
  }

  // The socket has no slots, so only notices and its end come from it. Frames put before them go first.
  void on_frame(Frame /*frame*/) override {}
  void on_credit() override {}
  void on_notice(Notice notice) override {
    poll_a_lap();
    if (auto* exposed = std::get_if<Exposed>(&notice); exposed != nullptr && exposed->direct) map(*exposed);
    if (observer_ != nullptr) observer_->on_notice(std::move(notice));
  }
  void on_end(const Error& cause) override {
    poll_a_lap();
    end(cause);
  }

  Mapping memory_;
  Ring out_;
  Ring in_;
  Barter barter_;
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
