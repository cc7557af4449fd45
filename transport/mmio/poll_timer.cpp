#include "transport/mmio/poll_timer.hpp"

#include <utility>  // Asio 1.22 uses std::exchange without it

#include <algorithm>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>

namespace troupe::mmio {

struct PollTimer::Timer {
  explicit Timer(asio::io_context& io) : timer(io) {}

  asio::steady_timer timer;
  /// A wait that has expired can't be cancelled, so its handler asks whether it is still the latest.
  std::uint64_t waits = 0;
};

PollTimer::PollTimer(asio::io_context& io, std::function<void()> look)
    : look_(std::move(look)), timer_(std::make_shared<Timer>(io)) {}

PollTimer::~PollTimer() = default;

void PollTimer::reset_backoff() {
  traffic_at_hurry_ = traffic_;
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
  // First, so that a `reset_backoff` from within `look_` stands.
  schedule(std::min(delay_ * 2, max_delay));
  look_();
  if (traffic_ != before) reset_backoff();
}

}  // namespace troupe::mmio
