// The event loop on which actors (actor.hpp) run. It has three sources of work: Asio (sockets and timers),
// the actors' mailboxes, and links that it polls. A link is a connection to another process, for example by
// shared memory or TCP, and carries data in units called frames.
//
// A loop has no thread of its own. One thread at a time "holds" it and calls its functions, and driver.hpp
// decides which. Functions that are safe on other threads say so.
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

/// One loop serves either a communicator and all those made from it, or one gateway.
class Loop {
 public:
  /// By default, delayed messages use an Asio timer. The tests' simulator passes a `set_timer` that runs on
  /// virtual time instead. Such a loop opens no file descriptor, so `sleep_until` must not be called on it.
  explicit Loop(const Settings& settings, const SetTimer& set_timer = nullptr);
  ~Loop();

  [[nodiscard]] asio::io_context& io();
  /// Whether actors should log their state transitions.
  [[nodiscard]] bool tracing() const { return tracing_; }

  /// Creates an actor. Safe on any thread.
  template <class T, class... Arguments>
  ActorRef<T> spawn(Arguments&&... arguments) {
    auto actor = std::make_unique<T>(std::forward<Arguments>(arguments)...);
    T* const pointer = actor.get();
    return {caf_.adopt(std::move(actor)), pointer};
  }

  /// Returns another owning reference to a live actor.
  template <class T>
  static ActorRef<T> retain(T& actor) {
    return {CafRuntime::retain(actor), &actor};
  }

  /// Sends a message the fast way, by calling its handler now. Uses the mailbox instead if the actor is
  /// already in a handler, or has earlier messages waiting.
  template <class T, class Message>
  void tell(T& actor, const Message& message) {
    if (mailbox_only_ || actor.busy_ || actor.queued_messages_.load(std::memory_order_relaxed) != 0)
        [[unlikely]] {
      mail(actor, message);
    } else {
      deliver(actor, message);
    }
  }

  /// Queues a copy of the message in the actor's mailbox. Safe on any thread, but a thread that does not hold
  /// the loop must then call `wake`.
  template <class T, class Message>
  [[gnu::noinline]] static void mail(T& actor, const Message& message) {
    actor.queued_messages_.fetch_add(1, std::memory_order_relaxed);
    CafRuntime::send(actor, [&actor, message] {
      actor.queued_messages_.fetch_sub(1, std::memory_order_relaxed);
      deliver(actor, message);
    });
  }

  /// Packages a message for later delivery, after a delay (CafRuntime::send_later) or when another actor has
  /// quit (CafRuntime::monitor). Unlike `mail`, it is not counted as waiting in the mailbox, so a later
  /// `tell` may overtake it.
  template <class T, class Message>
  static BoundMessage bind_message(T& actor, const Message& message) {
    return [&actor, message] { deliver(actor, message); };
  }

  [[nodiscard]] bool has_sockets() const { return !sockets_.empty(); }
  /// Adds a link to those that the loop polls. `forget` must be called before the link is destroyed.
  void watch(Link& link);
  void forget(Link& link);
  /// The same for a poller that belongs to no link.
  void watch(SocketPoller& poller) { devices_.push_back(&poller); }
  void forget(SocketPoller& poller) { std::erase(devices_, &poller); }
  /// Makes the next `dispatch_pending` flush the link's buffered output, so that several sends share one
  /// flush.
  void flush_soon(Link& link) {
    if (!std::exchange(link.awaits_flush, true)) unflushed_.push_back(&link);
  }

  /// Whether the next `dispatch_pending` will flush a link over a socket.
  [[nodiscard]] bool has_socket_output() const {
    return std::ranges::count(unflushed_, Link::PollMode::sockets, &Link::poll_mode) > 0;
  }

  /// Counts an event on any link. While the count, `traffic`, keeps rising, a thread that waits for a call
  /// goes on polling and does not sleep.
  void note_traffic() { ++traffic_; }
  [[nodiscard]] std::uint64_t traffic() const { return traffic_; }

  /// Delivers all queued messages, and then flushes the links that were written to.
  void dispatch_pending() {
    while (caf_.has_mail()) caf_.deliver();
    // A flush can free slots, which makes their owner send more.
    while (!unflushed_.empty()) {
      Link& link = *unflushed_.back();
      unflushed_.pop_back();
      link.awaits_flush = false;
      link.flush();
      while (caf_.has_mail()) caf_.deliver();
    }
  }

  /// Polls every watched link once, without blocking, and dispatches the resulting work.
  void poll_all() {
    poll(memory_links_);
    poll(devices_);
    if (!sockets_.empty()) poll_io();
    dispatch_pending();
  }

  /// Like `poll_all`, but if there are only a few sockets it reads them directly and skips Asio. That saves a
  /// system call for each frame, but runs no timers, so the caller must sometimes call `poll_io` too.
  void poll_direct() {
    constexpr std::size_t max_direct_sockets = 3;
    poll(memory_links_);
    poll(devices_);
    sockets_.size() <= max_direct_sockets ? poll(sockets_) : poll_io();
    dispatch_pending();
  }

  /// Runs Asio's ready handlers without blocking. Call `dispatch_pending` afterwards.
  [[gnu::noinline]] void poll_io();

  /// Blocks until there is work, `wake` is called, or the deadline passes. Then dispatches the work.
  [[gnu::noinline]] void sleep_until(Clock::time_point deadline);
  /// Ends the current `sleep_until`, or else the next one. Safe on any thread.
  void wake();

 private:
  struct Io;

  /// Calls the actor's handler. An exception from the handler goes to the actor's `on_fault`.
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

  [[gnu::cold, gnu::noinline]] static void report_exception(Actor& actor,
                                                            const std::exception_ptr& thrown) noexcept;

  /// The list in which the link's poller belongs, or null if it has none.
  std::vector<SocketPoller*>* pollers_for(const Link& link);
  /// Stops polling the links in memory that have long been idle, if there are many.
  void suspend_idle_links();

  template <class Polled>
  static void poll(const std::vector<Polled*>& links) {
    // NOLINTNEXTLINE(modernize-loop-convert): a handler may open another link
    for (std::size_t i = 0; i < links.size(); ++i) links[i]->poll();
  }

  /// Makes `tell` always use the mailbox, so that tests can cover that path.
  bool mailbox_only_;
  bool tracing_;
  std::uint64_t traffic_ = 0;
  std::uint64_t traffic_at_last_suspension_ = 0;
  std::vector<Link*> memory_links_;
  std::vector<SocketPoller*> sockets_;
  std::vector<SocketPoller*> devices_;
  std::vector<Link*> unflushed_;
  std::unique_ptr<Io> io_;
  CafRuntime caf_;
};

}  // namespace troupe
