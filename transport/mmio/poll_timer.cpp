#include "transport/mmio/poll_timer.hpp"

#include <utility>  // Asio 1.22 uses std::exchange without it

#include <algorithm>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>

namespace troupe::mmio {

struct PollTimer::Timer {
  explicit Timer(asio::io_context& io) : timer(io) {}

  asio::steady_timer timer;
  /// Counts the waits. One that has already expired cannot be cancelled, so its handler checks that it is
  /// still the latest.
  std::uint64_t waits = 0;
};

PollTimer::PollTimer(asio::io_context& io, std::function<void()> poll)
    : poll_(std::move(poll)), timer_(std::make_shared<Timer>(io)) {}

PollTimer::~PollTimer() = default;

void PollTimer::reset_backoff() {
  traffic_at_reset_ = traffic_;
  if (delay_ > min_delay) schedule(min_delay);
}

void PollTimer::schedule(std::chrono::microseconds delay) {
  delay_ = delay;
  timer_->timer.expires_after(delay);
  timer_->timer.async_wait([this, weak = std::weak_ptr(timer_), wait = ++timer_->waits](asio::error_code) {
    if (const auto alive = weak.lock(); alive && alive->waits == wait) fire();
  });
}

void PollTimer::fire() {
  const std::uint64_t before = traffic_;
  // Schedule before polling, so that this does not override a `reset_backoff` that the poll makes.
  schedule(std::min(delay_ * 2, max_delay));
  poll_();
  if (traffic_ != before) reset_backoff();
}

}  // namespace troupe::mmio
