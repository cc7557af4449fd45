#include "actors/gateway/routing/source.hpp"

namespace troupe::gateway {

ActorRef<Source> Source::make(GatewayContext& context, std::string name, std::shared_ptr<Inlet> inlet) {
  ActorRef<Source> source = context.loop.spawn<Source>(context, std::move(name), std::move(inlet));
  source->self_ = source;
  return source;
}

void Source::route(const std::vector<std::shared_ptr<Router>>& routers) {
  if (!std::ranges::equal(branches_, routers, {}, &Branch::router)) {
    branches_.clear();
    for (const auto& router : routers) branches_.push_back({router});
  }
  wake();
}

void Source::route(const ActorRef<Destination>& destination) {
  const auto router = std::make_shared<Router>();
  router->members = {destination};
  route({router});
}

void Source::handle(const Turn& /*message*/) {
  ready_ = false;
  moved_ = 0;
  Action action = machine_.fire(Event::turn, *this);
  if (action == Action::ignore) return;
  while (action == Action::read) {
    const Entry* const entry = inlet_->peek();
    action = machine_.fire(entry != nullptr ? Event::found : Event::empty, *this);
    if (action == Action::route)
      action = machine_.fire(
          entry->is_end() ? pass_end(entry->has(MessageDescriptor::incomplete)) : route_message(*entry),
          *this);
  }
  publish();
  if (action == Action::wait_for_room) wait_for_room();
  if (action == Action::go_idle) go_idle();
  if (action == Action::yield) wake();
}

Source::Event Source::route_message(const Entry& entry) {
  selection_.chosen.clear();
  selection_.awaited.clear();
  selection_.wants_live = false;
  selection_.route = &route_name;
  if (!entry.is_message() && branches_.size() == 1 && branches_[0].router->absorbs_no_result())
    return absorb(*branches_[0].router);
  for (Branch& branch : branches_) {
    if (!branch.router->choose(entry, within_batch_ ? branch.last : nullptr, selection_)) {
      if (!inlet_->promised() || selection_.awaited.empty()) {
        refused_bytes_ = entry.descriptor().bytes;
        refusing_router_ = branch.router;
        return Event::refused;
      }
      selection_.chosen.swap(selection_.awaited);
    }
    branch.picked = selection_.chosen.back();
  }
  if (branches_.empty()) return Event::empty;

  Entry taken = inlet_->pop();
  within_batch_ = (taken.flags & MessageDescriptor::batch_continues) != 0;
  for (Branch& branch : branches_) {
    branch.router->on_routed(taken.descriptor(), branch.last = branch.picked);
    branch.router->routed_count += taken.is_message() ? 1 : 0;
  }
  if (selection_.chosen.size() > 1) taken.flags |= MessageDescriptor::copied;
  for (std::size_t i = 1; i < selection_.chosen.size(); ++i) {
    Entry copy = taken.copy();
    context_.changes.add_copy(copy);
    deliver_to(*selection_.chosen[i], std::move(copy));
  }
  deliver_to(*selection_.chosen[0], std::move(taken));
  ++moved_;
  if (branches_.size() == 1) move_run(*branches_[0].router);
  return Event::taken;
}

// A fast path: if the router has only one destination, the messages behind the one just routed move in bulk.
void Source::move_run(Router& router) {
  Destination* const only_destination = router.only_destination();
  if (only_destination == nullptr) return;
  context_.run.clear();
  inlet_->pop_run(
      std::min<std::size_t>(max_moves_per_turn - moved_, only_destination->outlet()->free_capacity()),
      context_.run);
  only_destination->outlet()->take_run(context_.run);
  moved_ += static_cast<int>(context_.run.size());
  router.routed_count += context_.run.size();
}

Source::Event Source::absorb(Router& router) {
  refusing_router_ = branches_[0].router;
  if (!router.ready_to_absorb()) return Event::refused;
  router.absorb(inlet_->pop());
  ++moved_;
  return Event::taken;
}

Source::Event Source::pass_end(bool incomplete) {
  selection_.awaited.clear();
  for (const Branch& branch : branches_) {
    refusing_router_ = branch.router;
    const Router::End end = branch.router->check_end(self_);
    if (end != Router::End::passes) return end == Router::End::stays ? Event::empty : Event::refused;
    for (const auto& member : branch.router->members) {
      if (member->awaits_others(route_name)) selection_.awaited.push_back(member.get());
    }
    if (!selection_.awaited.empty()) return Event::refused;
  }
  if (branches_.empty()) return Event::empty;

  inlet_->pop();
  std::vector<Destination*> ended;
  for (const Branch& branch : branches_) {
    for (const auto& member : branch.router->commit_end()) {
      if (std::ranges::count(ended, member.get()) > 0) continue;
      ended.push_back(member.get());
      member->stream->end_route(route_name, incomplete);
    }
  }
  ++moved_;
  return Event::taken;
}

void Source::deliver_to(Destination& destination, Entry entry) {
  const auto may_move = [&](const Branch& branch) {
    return branch.picked == &destination && branch.router->dynamic;
  };
  if (destination.stream) entry.flags &= ~MessageDescriptor::movable & UINT8_MAX;
  if (std::ranges::any_of(branches_, may_move)) entry.flags |= MessageDescriptor::movable;
  destination.outlet()->take(std::move(entry));
  destination.last_used = ++context_.routed_count;
  if (!std::exchange(destination.touched, true)) touched_.push_back(&destination);
}

void Source::publish() {
  for (Destination* destination : touched_) {
    destination->touched = false;
    context_.loop.tell(*destination, Pushed{});
  }
  touched_.clear();
  if (moved_ > 0) inlet_->end_turn();
}

void Source::wait_for_room() {
  for (Destination* destination : selection_.awaited)
    context_.loop.tell(*destination,
                       Refused{self_, refused_bytes_, selection_.wants_live, moved_ > 0, route_name});
}

// A pending alarm keeps the actor alive, so alarms are set at most 10 s ahead.
void Source::go_idle() {
  if (branches_.empty() || inlet_->next_deadline() >= alarm_) return;
  const Clock::time_point now = Clock::now();
  alarm_ = std::clamp(inlet_->next_deadline(), now, now + std::chrono::seconds(10));
  CafRuntime::send_later(*this, Loop::bind_message(*this, Alarm{}), alarm_ - now);
}

void Source::handle(const Alarm& /*message*/) {
  if (Clock::now() >= alarm_) alarm_ = Clock::time_point::max();
  wake();
}

void Source::handle(const Recover& /*message*/) {
  if (machine_.fire(Event::recover, *this) == Action::yield) wake();
}

void Source::handle(const Close& /*message*/) {
  if (machine_.fire(Event::close, *this) != Action::release) return;
  inlet_ = nullptr;
  refusing_router_ = nullptr;
  branches_.clear();
}

void Source::on_fault(const Error& cause) {
  if (machine_.fire(Event::fault, *this) != Action::report) return;
  publish();
  inlet_->fail(cause);
}

BlockedBy Source::blocked_by() const {
  if (const Router* const router = refusing_router())
    return router->blocked_by(selection_.awaited.empty() ? nullptr : selection_.awaited[0], route_name);
  return {nullptr, inlet_ ? inlet_->wait_reason() : ""};
}

}  // namespace troupe::gateway
