#include "transport/mmio/pulse.hpp"

#include <utility>  // Asio 1.22 uses std::exchange without it

#include <algorithm>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>

namespace troupe::mmio {

struct Pulse::Timer {
  explicit Timer(asio::io_context& io) : timer(io) {}

  asio::steady_timer timer;
  /// A wait that has expired can't be cancelled, so its handler asks whether it is still the latest.
  std::uint64_t waits = 0;
};

Pulse::Pulse(asio::io_context& io, std::function<void()> look)
    : look_(std::move(look)), timer_(std::make_shared<Timer>(io)) {}

Pulse::~Pulse() = default;

void Pulse::hurry() {
  traffic_at_hurry_ = traffic_;
  if (delay_ > shortest) schedule(shortest);
}

void Pulse::schedule(std::chrono::microseconds delay) {
  delay_ = delay;
  timer_->timer.expires_after(delay);
  timer_->timer.async_wait([this, weak = std::weak_ptr(timer_), wait = ++timer_->waits](asio::error_code) {
    if (const auto alive = weak.lock(); alive && alive->waits == wait) fire();
  });
}

void Pulse::fire() {
  const std::uint64_t before = traffic_;
  // First, so that a `hurry` from within `look_` stands.
  schedule(std::min(delay_ * 2, longest));
  look_();
  if (traffic_ != before) hurry();
}

}  // namespace troupe::mmio
