#include "actors/gateway/consumer_group.hpp"

namespace troupe::gateway {

ConsumerGroup::ConsumerGroup(Context& context, std::shared_ptr<Store> store, const Destination& feeders)
    : context_(context),
      store_(std::move(store)),
      feeders_(feeders),
      dying_(std::make_shared<Store>(store_->title)) {
  dying_->on_room = [queue = store_] { queue->publish(); };
}

void ConsumerGroup::add(const ActorRef<Destination>& consumer) {
  // Once the next stream has begun, the end at the front is only for those who were there before.
  if (ever_told_ && (store_->has_sequel() || feeders_.has_producers())) told_.insert(consumer.get());
  members.push_back(consumer);
  store_->publish();
}

void ConsumerGroup::remove(const Destination& consumer) {
  told_.erase(&consumer);
  std::erase_if(members, [&](const auto& member) { return member.get() == &consumer; });
  store_->publish();
}

void ConsumerGroup::send_dead_letters_to(const ActorRef<Destination>& queue) {
  graveyard_ = queue;
  if (bearer_ && queue) bearer_->route(queue);
}

void ConsumerGroup::close() {
  dying_->clear();
  graveyard_ = nullptr;
  if (bearer_) context_.loop.tell(*std::exchange(bearer_, nullptr), Close{});
}

void ConsumerGroup::take_back(Entry entry, bool counts) {
  if (counts && entry.deliveries < UINT8_MAX) ++entry.deliveries;
  const int most = store_->config.max_deliveries;
  if (counts && most > 0 && entry.deliveries >= most) return bury(std::move(entry));
  store_->counts.redelivered += counts ? 1 : 0;
  entry.flags &= MessageDescriptor::late;
  store_->put_back(std::move(entry));
  store_->publish();
}

void ConsumerGroup::take_back_end(bool latest) {
  const bool still_there = latest && !told_.empty();
  if (!still_there) store_->put_back_end();
  ever_told_ = false;
}

void ConsumerGroup::bury(Entry entry) {
  ++(graveyard_ ? store_->counts.dead_lettered : store_->counts.dropped);
  if (!graveyard_) return;
  if (!bearer_) {
    dying_->reader = bearer_ = Source::make(context_, "the dead letters of " + store_->title, dying_);
    bearer_->route(graveyard_);
  }
  entry.settle(Fate::dead_lettered);
  dying_->take(std::move(entry));
  dying_->publish();
}

bool ConsumerGroup::choose(const Entry& entry, Destination* same, Selection& selection) {
  if (dying() > 0) return false;
  return has_member(same) && same->in_service() ? want(*same, entry, selection) : want_least_loaded(entry, selection);
}

// A consumer that left at the end could not take over what another drops. The end stays in the queue for
// latecomers, until the next stream begins.
Router::End ConsumerGroup::meet_end() {
  for (const auto& member : members) {
    const bool others_hold = store_->unacknowledged > (member->in_service() ? member->outlet()->load() : 0);
    if (others_hold || told_.contains(member.get()) || !member->outlet()->has_room_for_end()) continue;
    member->outlet()->take(Entry());
    context_.loop.tell(*member, Pushed{});
    told_.insert(member.get());
    ever_told_ = true;
  }
  const bool all_told = told_.size() == members.size();
  if (all_told && ever_told_ && (store_->has_sequel() || feeders_.has_producers())) return End::passes;
  return all_told && (ever_told_ || !store_->has_sequel()) ? End::stays : End::refused;
}

std::span<const ActorRef<Destination>> ConsumerGroup::take_end() {
  told_.clear();
  ever_told_ = false;
  return {};
}

Blame ConsumerGroup::blame(const Destination* /*awaited*/) const {
  if (dying() > 0) return {bearer_.get()};
  if (members.empty()) return store_->blame();
  const auto load = [](const auto& member) { return member->outlet()->load(); };
  Blame blame = (*std::ranges::max_element(members, {}, load))->outlet()->blame();
  if (members.size() > 1) blame.text += ", the most of its " + std::to_string(members.size()) + " consumers";
  return blame;
}

}  // namespace troupe::gateway
