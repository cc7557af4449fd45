#include "transport/connection/window.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

namespace troupe {
namespace {

// These count over all event loops of the process.
std::atomic<std::size_t> excess_in_process = 0;
std::atomic<std::size_t> granted_in_process = 0;
std::atomic<std::size_t> windows_in_process = 0;

// Adds up to `wanted` to `total` without passing `limit`, and returns how much it added.
std::size_t add_within(std::atomic<std::size_t>& total, std::size_t wanted, std::size_t limit) {
  std::size_t before = total.load();
  std::size_t added = 0;
  do {
    added = std::min(wanted, limit - std::min(before, limit));
  } while (!total.compare_exchange_weak(before, before + added));
  return added;
}

}  // namespace

bool SendWindow::set_excess(std::size_t& excess, std::size_t wanted) {
  if (wanted == excess) return true;
  const std::size_t used = used_ - excess + wanted;
  if (wanted < excess) {
    excess_in_process -= excess - wanted;
  } else if (wanted + used > size_) {
    return false;
  } else if (const std::size_t added = add_within(excess_in_process, wanted - excess, budget_);
             added < wanted - excess) {
    excess_in_process -= added;
    return false;
  }
  used_ = used;
  excess = wanted;
  return true;
}

// While the window is what limits the sender, one window arrives in each round trip, so the window triples.
// Once the path or the reader is the limit, it stays at three times what they take in a round trip. That
// covers the queues on the way, and does not let a sender fill a router's whole buffer ahead of a small call.
bool ReceiveWindow::on_arrival(std::size_t bytes, Seconds round_trip, Clock::time_point now) {
  constexpr double round_trips = 3;
  // A channel gets only half of the window.
  constexpr double channel_share = 0.5;
  // The processes at both ends take about this long to answer, however short the path is.
  constexpr Seconds reaction_time{100e-6};
  sample_ += bytes;
  const Seconds elapsed = now - sample_start_;
  const Seconds period = round_trip + reaction_time;
  if (elapsed < period) return false;
  const double per_period = static_cast<double>(std::exchange(sample_, 0)) * (period / elapsed);
  sample_start_ = now;
  demand_ = std::max(demand_, round_trips * per_period / channel_share);
  return grow();
}

std::size_t ReceiveWindow::share() const { return budget_ / (windows_in_process + (holds_memory() ? 0 : 1)); }

std::size_t ReceiveWindow::target() const {
  const auto wanted = static_cast<std::size_t>(demand_);
  return wanted < 2 * base_window ? 0 : std::min(wanted, share());
}

bool ReceiveWindow::grow() {
  const std::size_t wanted = target();
  if (wanted <= size_ + size_ / 8) return false;
  // A window that finds the budget spent still takes one byte, so that the others count it and make room.
  if (wanted > reserved_) reserve(wanted);
  const std::size_t granted = std::min(wanted, reserved_);
  if (granted <= size_ || granted < base_window) return false;
  size_ = granted;
  max_size_ = std::max(max_size_, size_);
  return true;
}

bool ReceiveWindow::on_tick(std::size_t held_bytes) {
  // An unused window halves in about 70 ticks, so a job that computes between its calls keeps most of it.
  constexpr double decay = 0.99;
  demand_ *= decay;
  // The memory of a window that shrank is given back a tick later, when the peer has heard of it.
  reserve(std::min(reserved_, std::max(size_, held_bytes)));
  const std::size_t wanted = target();
  // A small fall in demand is not worth announcing, but a newcomer needs even a small part of the budget.
  if (wanted >= size_ - size_ / 4 && size_ <= share()) return grow();
  size_ = wanted;
  return true;
}

void ReceiveWindow::reserve(std::size_t bytes) {
  const bool held = holds_memory();
  if (bytes > reserved_) {
    reserved_ += add_within(granted_in_process, bytes - reserved_, budget_);
    if (reserved_ == 0) granted_in_process += ++reserved_;
  } else {
    granted_in_process -= std::exchange(reserved_, bytes) - bytes;
  }
  if (held != holds_memory()) held ? --windows_in_process : ++windows_in_process;
}

}  // namespace troupe
