// The two rings between a gateway and one client. Each party writes only its own board, keeps its true
// counts in private, and believes nothing on the other's board before it has checked a copy.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <span>

#include "platform/os/cpu_hints.hpp"
#include "transport/clients/single_writer_memory.hpp"
#include "transport/ring.hpp"

namespace troupe::gateway {

inline constexpr std::uint64_t ring_slots = 8192;

struct RingCounters {
  using Counter = std::atomic<std::uint64_t>;

  /// Release, after the slots; pairs with the reader's acquire.
  alignas(RingLayout::spacing) Counter written;
  /// A consumer's: one more than `read` was when a receive last found nothing. Release, after its answers.
  Counter asking;
  /// Of the other's slots. Release, after they were copied; pairs with the writer's acquire.
  alignas(RingLayout::spacing) Counter read;
  /// The gateway's: descriptors up to here will be admitted. It lowers this, fences and loads `written`; a
  /// producer stores `written`, fences and loads this. So none counts as admitted that the gateway does not
  /// see.
  Counter promised;
  /// The gateway's: its queue's Durability, which an edit may change. Relaxed.
  Counter durability;
  /// A new value for each sleep. Stored, then a fence and a last look; the other publishes, fences and loads
  /// it.
  alignas(RingLayout::spacing) Counter asleep;
  // Only shown, or compared with their last values, so relaxed.
  /// The gateway's sign of life.
  Counter beat;
  /// A producer's loan waits for room.
  Counter short_of_room;
  /// How many of the last slots that a consumer read it has not shown to its program.
  Counter unseen;
  /// Counts a consumer's calls of `extend`. Release, after `extension_ms`.
  Counter extensions;
  Counter extension_ms;

  // The rest change seldom. Each is a release that pairs with the other party's acquire.
  /// A client's: it is leaving in good order. The gateway's: it has stored that this producer has left.
  alignas(RingLayout::spacing) Counter closed;
  /// The gateway's: a producer need not keep its messages up to this number.
  Counter committed;
  /// A producer's: it waits for a sync up to this number. The gateway's: it has synced up to here.
  Counter synced;
  /// A producer's: the oldest generation that a flush waits for, whose last number is `flush_sequence`.
  /// The gateway's: the last generation that has settled, with the two counts.
  Counter flush_generation;
  Counter flush_sequence;
  Counter dead_lettered;
  Counter dropped;
};

template <class Out, class In>
class Rings {
 public:
  Rings(std::byte* own, const std::byte* other)
      : own_(*reinterpret_cast<Board<Out>*>(own)), other_(*reinterpret_cast<const Board<In>*>(other)) {}

  [[nodiscard]] RingCounters& own() { return own_.words; }
  [[nodiscard]] const RingCounters& other() const { return other_.words; }
  [[nodiscard]] std::uint64_t written() const { return written_; }
  [[nodiscard]] std::uint64_t read() const { return read_; }

  /// How many the other has read. A false claim harms only the one who makes it.
  std::uint64_t taken() { return taken_ = std::min(other().read.load(std::memory_order_acquire), written_); }
  bool can_write() { return written_ - taken_ < ring_slots || written_ - taken() < ring_slots; }
  std::uint64_t room() { return ring_slots - std::min(written_ - taken(), ring_slots); }
  /// The room up to `wanted`. It looks at the other's board only if that may make a difference.
  std::uint64_t room_for(std::uint64_t wanted) {
    return written_ - taken_ + wanted <= ring_slots ? wanted : std::min(wanted, room());
  }
  void write_all(std::span<const Out> values) {
    const std::size_t first = written_ % ring_slots;
    const std::size_t before_wrap = std::min(values.size(), ring_slots - first);
    std::ranges::copy(values.first(before_wrap), own_.slots.begin() + first);
    std::ranges::copy(values.subspan(before_wrap), own_.slots.begin());
    written_ += values.size();
  }
  /// The slot may still be changed until it is published.
  Out& write(const Out& value) {
    prefetch_to_write(&own_.slots[(written_ + prefetch_bytes / sizeof(Out)) % ring_slots]);
    return own_.slots[written_++ % ring_slots] = value;
  }

  /// Throws if the other's count is impossible.
  std::uint64_t unread() {
    const std::uint64_t arrived = other().written.load(std::memory_order_acquire);
    if (arrived - read_ > ring_slots) throw Error(ErrorCode::protocol, "its ring's count is impossible");
    return (arrived_ = arrived) - read_;
  }
  [[nodiscard]] std::uint64_t known_unread() const { return arrived_ - read_; }
  bool can_read() { return read_ < arrived_ || unread() > 0; }
  [[nodiscard]] In front() const {
    In value;
    std::memcpy(&value, &other_.slots[read_ % ring_slots], sizeof value);
    std::atomic_signal_fence(
        std::memory_order_seq_cst);  // what is checked must be this copy, not a second read
    return value;
  }
  void pop() {
    ++read_;
    __builtin_prefetch(&other_.slots[(read_ + prefetch_bytes / sizeof(In)) % ring_slots]);
  }
  /// A later slot, or null. It is unchecked, so fit only for a prefetch.
  [[nodiscard]] const In* peek_ahead(std::uint64_t ahead) const {
    return read_ + ahead < arrived_ ? &other_.slots[(read_ + ahead) % ring_slots] : nullptr;
  }

  void publish_written() { own().written.store(written_, std::memory_order_release); }
  void publish_read() { own().read.store(read_, std::memory_order_release); }

  /// After publishing: true, once for each of its sleeps, if the other must be woken.
  bool must_wake() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const std::uint64_t sleep = other().asleep.load(std::memory_order_relaxed);
    return sleep != 0 && std::exchange(sleep_ended_, sleep) != sleep;
  }
  /// One more look at the rings must follow.
  void arm() {
    own().asleep.store(++sleeps_, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }
  void disarm() { own().asleep.store(0, std::memory_order_relaxed); }

 private:
  static constexpr std::size_t prefetch_bytes = 256;

  template <class Slot>
  struct Board {
    RingCounters words;
    std::array<Slot, ring_slots> slots;
  };
  static_assert(sizeof(Board<Out>) <= ring_area_bytes);

  Board<Out>& own_;
  const Board<In>& other_;
  std::uint64_t written_ = 0;
  std::uint64_t taken_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t arrived_ = 0;
  std::uint64_t sleeps_ = 0;
  std::uint64_t sleep_ended_ = 0;
};

}  // namespace troupe::gateway
