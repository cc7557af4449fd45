#include "actors/gateway/source.hpp"

namespace troupe::gateway {

ActorRef<Source> Source::make(Stage& stage, std::string name, std::shared_ptr<Inlet> inlet) {
  ActorRef<Source> source = stage.loop.spawn<Source>(stage, std::move(name), std::move(inlet));
  source->self_ = source;
  return source;
}

void Source::route(const std::vector<std::shared_ptr<Dealer>>& dealers) {
  if (!std::ranges::equal(branches_, dealers, {}, &Branch::dealer)) {
    branches_.clear();
    for (const auto& dealer : dealers) branches_.push_back({dealer});
  }
  wake();
}

void Source::route(const ActorRef<Destination>& destination) {
  const auto dealer = std::make_shared<Dealer>();
  dealer->members = {destination};
  route({dealer});
}

void Source::handle(const Turn& /*message*/) {
  ready_ = false;
  moved_ = 0;
  Action action = machine_.fire(Event::turn, *this);
  if (action == Action::ignore) return;
  while (action == Action::look) {
    const Entry* const entry = inlet_->peek();
    action = machine_.fire(entry != nullptr ? Event::found : Event::empty, *this);
    if (action == Action::deal) action = machine_.fire(entry->is_end() ? pass_end() : deal(*entry), *this);
  }
  publish();
  if (action == Action::wait) wait();
  if (action == Action::rest) rest();
  if (action == Action::yield) wake();
}

Source::Event Source::deal(const Entry& entry) {
  hand_.chosen.clear();
  hand_.awaited.clear();
  hand_.wants_live = false;
  for (Branch& branch : branches_) {
    if (!branch.dealer->choose(entry, within_batch_ ? branch.last : nullptr, hand_)) {
      if (!inlet_->promised()) {
        refused_bytes_ = entry.slip().bytes;
        refuser_ = branch.dealer;
        return Event::refused;
      }
      hand_.chosen.swap(hand_.awaited);
    }
    branch.picked = hand_.chosen.back();
  }
  if (branches_.empty()) return Event::empty;

  Entry taken = inlet_->pop();
  within_batch_ = (taken.flags & Slip::batch_goes_on) != 0;
  for (Branch& branch : branches_) {
    branch.dealer->dealt(taken.slip(), branch.last = branch.picked);
    ++branch.dealer->deals;
  }
  for (std::size_t i = 1; i < hand_.chosen.size(); ++i) give(*hand_.chosen[i], taken.share());
  give(*hand_.chosen[0], std::move(taken));
  ++moved_;
  if (branches_.size() == 1) follow_with_run(*branches_[0].dealer);
  return Event::taken;
}

// Where there is no choice to make, the messages behind the one that was dealt go the same way together.
void Source::follow_with_run(Dealer& dealer) {
  Destination* const sole = dealer.sole();
  if (sole == nullptr) return;
  stage_.run.clear();
  inlet_->pop_run(std::min<std::size_t>(quota - moved_, sole->outlet()->places()), stage_.run);
  sole->outlet()->take_run(stage_.run);
  moved_ += static_cast<int>(stage_.run.size());
  dealer.deals += stage_.run.size();
}

Source::Event Source::pass_end() {
  hand_.awaited.clear();
  for (const Branch& branch : branches_) {
    const Dealer::End end = branch.dealer->meet_end();
    refuser_ = branch.dealer;
    if (end != Dealer::End::passes) return end == Dealer::End::stays ? Event::empty : Event::refused;
  }
  if (branches_.empty()) return Event::empty;

  inlet_->pop();
  std::set<Destination*> destinations;
  for (const Branch& branch : branches_) {
    for (const auto& member : branch.dealer->take_end()) {
      if (destinations.insert(member.get()).second) member->take_end(*this);
    }
  }
  ++moved_;
  return Event::taken;
}

void Source::give(Destination& destination, Entry entry) {
  destination.outlet()->take(std::move(entry));
  destination.last_used = ++stage_.deals;
  if (!std::exchange(destination.touched, true)) touched_.push_back(&destination);
}

void Source::publish() {
  for (Destination* destination : touched_) {
    destination->touched = false;
    stage_.loop.tell(*destination, Pushed{});
  }
  touched_.clear();
  if (moved_ > 0) inlet_->pause();
}

void Source::wait() {
  for (Destination* destination : hand_.awaited)
    stage_.loop.tell(*destination, Refused{self_, refused_bytes_, hand_.wants_live, moved_ > 0});
}

// CAF keeps the actor until an alarm has rung, so none is set far ahead.
void Source::rest() {
  if (branches_.empty() || inlet_->due() >= alarm_) return;
  const Clock::time_point now = Clock::now();
  alarm_ = std::clamp(inlet_->due(), now, now + std::chrono::seconds(10));
  PostOffice::send_later(*this, Loop::letter(*this, Alarm{}), alarm_ - now);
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
  refuser_ = nullptr;
  branches_.clear();
}

void Source::fault(const Error& cause) {
  if (machine_.fire(Event::fault, *this) != Action::report) return;
  publish();
  inlet_->fail(cause);
}

Blame Source::blame() const {
  if (const Dealer* const dealer = refuser())
    return dealer->blame(hand_.awaited.empty() ? nullptr : hand_.awaited[0]);
  return {nullptr, inlet_ ? inlet_->awaits() : ""};
}

}  // namespace troupe::gateway
