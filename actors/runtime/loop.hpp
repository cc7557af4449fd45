// Runs the actors of a communicator and of those split from it: Asio's handlers, shared memory, and mail.
// Only the thread that holds the loop (see driver.hpp) may call it, except where it says otherwise.
#pragma once

#include <algorithm>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include "actors/runtime/caf_runtime.hpp"
#include "messages/call.hpp"
#include "platform/settings/settings.hpp"
#include "transport/io_context.hpp"
#include "transport/link.hpp"

namespace troupe {

class Loop {
 public:
  /// A simulation brings its own timer. Such a loop opens no descriptor, and must not sleep.
  explicit Loop(const Settings& settings, const SetTimer& set_timer = nullptr);
  ~Loop();

  [[nodiscard]] asio::io_context& io();
  [[nodiscard]] bool tracing() const { return tracing_; }

  /// From any thread.
  template <class T, class... Arguments>
  ActorRef<T> spawn(Arguments&&... arguments) {
    auto actor = std::make_unique<T>(std::forward<Arguments>(arguments)...);
    T* const pointer = actor.get();
    return {caf_.adopt(std::move(actor)), pointer};
  }

  template <class T>
  static ActorRef<T> retain(T& actor) {
    return {CafRuntime::retain(actor), &actor};
  }

  /// Runs the handler at once, unless that would enter it twice or overtake a letter.
  template <class T, class Message>
  void tell(T& actor, const Message& message) {
    if (mailbox_only_ || actor.busy_ || actor.queued_messages_.load(std::memory_order_relaxed) != 0)
        [[unlikely]] {
      mail(actor, message);
    } else {
      deliver(actor, message);
    }
  }

  /// From any thread; `wake` must follow unless it holds the loop.
  template <class T, class Message>
  [[gnu::noinline]] static void mail(T& actor, const Message& message) {
    actor.queued_messages_.fetch_add(1, std::memory_order_relaxed);
    CafRuntime::send(actor, [&actor, message] {
      actor.queued_messages_.fetch_sub(1, std::memory_order_relaxed);
      deliver(actor, message);
    });
  }

  /// For a message that has no order with respect to others.
  template <class T, class Message>
  static BoundMessage bind_message(T& actor, const Message& message) {
    return [&actor, message] { deliver(actor, message); };
  }

  [[nodiscard]] bool has_sockets() const { return !socket_links_.empty(); }
  void watch(Link& link);
  void forget(Link& link);
  void flush_soon(Link& link) {
    if (!std::exchange(link.awaits_flush, true)) unflushed_.push_back(&link);
  }

  /// Counts frames and credits, so that a waiter can tell a busy link from a quiet one.
  void note_traffic() { ++traffic_; }
  [[nodiscard]] std::uint64_t traffic() const { return traffic_; }

  /// Delivers all mail, and rings the doorbells for what was sent.
  void dispatch_pending() {
    while (caf_.has_mail()) caf_.deliver();
    for (Link* link : unflushed_) {
      link->awaits_flush = false;
      link->flush();
    }
    unflushed_.clear();
  }

  /// Looks once at every link that carries frames.
  void poll_all() {
    poll(memory_links_);
    if (!socket_links_.empty()) poll_io();
    dispatch_pending();
  }

  /// As `poll_all`, but with few sockets it reads those and leaves Asio alone, which saves a system call a
  /// frame.
  void poll_direct() {
    constexpr std::size_t max_direct_sockets = 3;
    poll(memory_links_);
    socket_links_.size() <= max_direct_sockets ? poll(socket_links_) : poll_io();
    dispatch_pending();
  }

  /// Runs Asio's ready handlers; `dispatch_pending` must follow.
  [[gnu::noinline]] void poll_io();

  /// Returns when something has happened, or at the deadline.
  [[gnu::noinline]] void sleep_until(Clock::time_point deadline);
  /// From any thread: ends a sleep, or the next one.
  void wake();

 private:
  struct Io;

  template <class T, class Message>
  static void deliver(T& actor, const Message& message) noexcept {
    actor.busy_ = true;
    try {
      actor.handle(message);
    } catch (...) {
      report_exception(actor, std::current_exception());
    }
    actor.busy_ = false;
  }

  [[gnu::cold, gnu::noinline]] static void report_exception(Actor& actor, const std::exception_ptr& thrown) noexcept;

  static void poll(const std::vector<Link*>& links) {
    // NOLINTNEXTLINE(modernize-loop-convert): a handler may open another link
    for (std::size_t i = 0; i < links.size(); ++i) links[i]->poll();
  }

  bool mailbox_only_;
  bool tracing_;
  std::uint64_t traffic_ = 0;
  std::vector<Link*> memory_links_;
  std::vector<Link*> socket_links_;
  std::vector<Link*> unflushed_;
  std::unique_ptr<Io> io_;
  CafRuntime caf_;
};

}  // namespace troupe
