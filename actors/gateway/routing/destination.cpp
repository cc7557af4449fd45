#include "actors/gateway/routing/destination.hpp"

#include "actors/gateway/routing/source.hpp"

namespace troupe::gateway {

ActorRef<Destination> Destination::make(GatewayContext& context, const std::string& key,
                                        const std::string& name, std::shared_ptr<Outlet> outlet) {
  ActorRef<Destination> made = context.loop.spawn<Destination>(context, name, std::move(outlet));
  made->stream =
      std::make_unique<StreamTracker>(context, key, name, [destination = made.get()](bool incomplete) {
        destination->push(Entry::end(incomplete));
        destination->note_room();
      });
  return made;
}

void Destination::push(Entry entry) {
  outlet_->take(std::move(entry));
  context_.loop.tell(*this, Pushed{});
}

bool Destination::holds(fsm::Destination::Guard guard) const {
  if (guard == fsm::Destination::Guard::has_waiters) return !waiters_.empty();
  return !awaits_others(last_refusal_.route) && outlet_->has_room(last_refusal_.bytes) &&
         (!last_refusal_.wants_live || outlet_->live());
}

void Destination::handle(const Refused& message) {
  last_refusal_ = message;
  // Thousands of sources may wait, so closed ones are removed only when the list has doubled.
  if (waiters_.size() > 2 * swept_size_) {
    for (auto& line : wake_order_) std::erase_if(line, [](const auto& waiter) { return waiter.expired(); });
    std::erase_if(waiters_, [](const auto& waiter) { return waiter.expired(); });
    swept_size_ = waiters_.size() + 8;
  }
  // The source that is woken first gets the room, so sources that moved nothing go ahead of the others.
  if (waiters_.insert(message.source).second) wake_order_[message.served ? 1 : 0].push_back(message.source);
  fire(Event::refused);
}

void Destination::on_fault(const Error& cause) {
  log(LogLevel::warn, name() + " has failed: " + cause.what());
  fire(Event::fault);
}

void Destination::fire(Event event) {
  const Action action = machine_.fire(event, *this);
  if (action == Action::publish || action == Action::hold) outlet_->publish();
  if (action == Action::release) {
    outlet_ = nullptr;
    stream = nullptr;
  }
  if (action == Action::resume || action == Action::release) {
    for (auto& line : wake_order_) {
      for (const auto& waiter : line) wake(waiter);
      line.clear();
    }
    waiters_.clear();
  }
  if (state() == State::push) machine_.fire(Event::done, *this);
}

}  // namespace troupe::gateway
