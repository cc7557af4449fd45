#include "actors/runtime/loop.hpp"

#include <utility>  // Asio 1.22 uses std::exchange without it

#include <asio/executor_work_guard.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <functional>

#include "platform/os/system.hpp"

namespace troupe {
namespace {

SetTimer timer_on(asio::io_context& io) {
  return [timer = std::make_shared<asio::steady_timer>(io)](Clock::time_point due,
                                                            std::function<void()> callback) {
    timer->expires_at(due);
    timer->async_wait([callback = std::move(callback)](asio::error_code cancelled) {
      if (!cancelled) callback();
    });
  };
}

}  // namespace

struct Loop::Io {
  asio::io_context context{1};
  asio::executor_work_guard<asio::io_context::executor_type> work_guard{context.get_executor()};
};

Loop::Loop(const Settings& settings, const SetTimer& set_timer)
    : mailbox_only_(settings.mailbox_dispatch),
      tracing_(settings.log_level == LogLevel::trace),
      io_(std::make_unique<Io>()),
      caf_(set_timer ? set_timer : timer_on(io_->context)) {}

Loop::~Loop() = default;

asio::io_context& Loop::io() { return io_->context; }

std::vector<SocketPoller*>* Loop::pollers_for(const Link& link) {
  if (link.poll_mode() == Link::PollMode::sockets) return &sockets_;
  return link.poll_mode() == Link::PollMode::device ? &devices_ : nullptr;
}

void Loop::watch(Link& link) {
  if (link.poll_mode() == Link::PollMode::memory) memory_links_.push_back(&link);
  std::vector<SocketPoller*>* const pollers = pollers_for(link);
  if (pollers != nullptr && link.socket_poller()->watched_links++ == 0)
    pollers->push_back(link.socket_poller());
}

void Loop::forget(Link& link) {
  for (std::vector<Link*>* links : {&memory_links_, &unflushed_}) std::erase(*links, &link);
  std::vector<SocketPoller*>* const pollers = pollers_for(link);
  if (pollers != nullptr && --link.socket_poller()->watched_links == 0)
    std::erase(*pollers, link.socket_poller());
}

// A process may hold thousands of communicators and use only a few, and every link that is polled slows the
// others down. The first frame on a suspended link is noticed only at the next poll of Asio. To keep that
// delay rare, a link is suspended only after it has been idle through hundreds of events on other links.
void Loop::suspend_idle_links() {
  constexpr std::size_t max_always_polled = 32;
  constexpr std::uint64_t idle_events = 512;
  if (memory_links_.size() <= max_always_polled || traffic_ - traffic_at_last_suspension_ < idle_events)
    return;
  traffic_at_last_suspension_ = traffic_;
  std::erase_if(memory_links_, std::mem_fn(&Link::suspend_polling));
}

void Loop::poll_io() {
  suspend_idle_links();
  io_->context.poll();
}

void Loop::sleep_until(Clock::time_point deadline) {
  suspend_idle_links();
  const std::uint64_t before = traffic_;
  // Ask the peers for a wake-up, then poll once more: a frame that came before the request wakes nobody.
  for (SocketPoller* socket : sockets_) socket->arm();
  for (SocketPoller* device : devices_) device->arm();
  for (Link* link : memory_links_) link->arm();
  poll(memory_links_);
  poll(devices_);
  if (traffic_ == before && !caf_.has_mail()) io_->context.run_one_until(deadline);
  for (Link* link : memory_links_) link->disarm();
  dispatch_pending();
}

void Loop::wake() {
  asio::post(io_->context, [] {});
}

void Loop::report_exception(Actor& actor, const std::exception_ptr& thrown) noexcept {
  try {
    actor.on_fault(as_error(thrown));
  } catch (...) {
    log(LogLevel::warn, as_error(std::current_exception()).what());
  }
}

}  // namespace troupe
