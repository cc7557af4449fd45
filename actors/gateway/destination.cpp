#include "actors/gateway/destination.hpp"

#include "actors/gateway/source.hpp"

namespace troupe::gateway {

void Destination::set_routes(const std::set<const Source*>& sources, std::size_t least_producers) {
  std::erase_if(routes_, [&](const auto& route) { return !sources.contains(route.first); });
  for (const Source* source : sources) routes_.try_emplace(source, 0);
  least_producers_ = least_producers == 1 && !routes_.empty() ? 0 : least_producers;
  end_if_all_have();
}

void Destination::remove_producer(const Source& source) {
  if (producers_.erase(&source) > 0) end_if_all_have();
}

void Destination::take_end(const Source& source) {
  ended_producers_ += producers_.erase(&source);
  if (const auto route = routes_.find(&source); route != routes_.end()) ++route->second;
  end_if_all_have();
}

void Destination::end_if_all_have() {
  const bool routes_ended = std::ranges::all_of(routes_, [](const auto& route) { return route.second > 0; });
  if (!routes_ended || !producers_.empty() || ended_producers_ < least_producers_) return;
  for (auto& [source, ends] : routes_) --ends;
  ended_producers_ = 0;
  outlet_->take(Entry());
  context_.loop.tell(*this, Pushed{});
}

bool Destination::holds(fsm::Destination::Guard guard) const {
  if (guard == fsm::Destination::Guard::has_waiters) return !waiters_.empty();
  return outlet_->has_room(last_refusal_.bytes) && (!last_refusal_.wants_live || outlet_->live());
}

void Destination::handle(const Refused& message) {
  last_refusal_ = message;
  // Thousands may wait, so those that have gone are looked for only when the line has doubled.
  if (waiters_.size() > 2 * swept_size_) {
    for (auto& line : lines_) std::erase_if(line, [](const auto& waiter) { return waiter.expired(); });
    std::erase_if(waiters_, [](const auto& waiter) { return waiter.expired(); });
    swept_size_ = waiters_.size() + 8;
  }
  // The first in line gets the room, so those who got none go before those who did.
  if (waiters_.insert(message.source).second) lines_[message.served ? 1 : 0].push_back(message.source);
  react(Event::refused);
}

void Destination::fault(const Error& cause) {
  log(LogLevel::warn, name() + " has failed: " + cause.what());
  react(Event::fault);
}

void Destination::react(Event event) {
  const Action action = machine_.fire(event, *this);
  if (action == Action::publish || action == Action::hold) outlet_->publish();
  if (action == Action::release) outlet_ = nullptr;
  if (action == Action::resume || action == Action::release) {
    for (auto& line : lines_) {
      for (const auto& waiter : line) wake(waiter);
      line.clear();
    }
    waiters_.clear();
  }
  if (state() == State::push) machine_.fire(Event::done, *this);
}

}  // namespace troupe::gateway
