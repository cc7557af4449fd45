#include "actors/gateway/routing/dynamic_router.hpp"

#include "actors/gateway/clients/consumer.hpp"

namespace troupe::gateway {
namespace {

constexpr std::size_t remembered_transactions = 65'536;
// The other actors wait meanwhile.
constexpr std::size_t max_moves_per_tick = 16'384;

}  // namespace

bool DynamicRouter::choose(const Entry& entry, Destination* same, RouteSelection& selection) {
  const auto is_live = [&](const Destination* member) {
    return has_member(member) && member->outlet()->live();
  };
  const auto home = homes_.find(entry.descriptor().transaction);
  if (home != homes_.end() && is_live(home->second.member)) same = home->second.member;
  return is_live(same) ? want(*same, entry, selection) : want_least_loaded(entry, selection);
}

void DynamicRouter::on_routed(const MessageDescriptor& descriptor, Destination* last) {
  const auto [home, is_new] = homes_.try_emplace(descriptor.transaction);
  home->second = {last, !is_new};
  if (is_new) order_.push_back(descriptor.transaction);
  if (order_.size() <= remembered_transactions) return;
  homes_.erase(order_.front());
  order_.pop_front();
}

// A member that has had the end could not take over from one that dies. Members with other feeders may never
// empty, and one whose consumers have not begun may be read only after the others have ended.
const Queue* DynamicRouter::delays_end() const {
  if (sources > 1) return nullptr;
  const auto found = std::ranges::find_if(queues, [](const Queue* queue) {
    const StreamTracker& stream = *queue->destination->stream;
    const std::vector<Consumer*>& consumers = queue->consumers->all();
    if (queue->store->load() == 0 || stream.has_open_producers() || stream.routes().size() > 1) return false;
    if (!consumers.empty() && std::ranges::none_of(consumers, &Consumer::started)) return false;
    return queue->store->size() > 0 || std::ranges::any_of(consumers, [](const Consumer* consumer) {
             return consumer->unanswered() > 0 && !consumer->asks();
           });
  });
  return found == queues.end() ? nullptr : *found;
}

Router::End DynamicRouter::meet_end(const std::weak_ptr<Source>& source) {
  if (delays_end() == nullptr) return End::passes;
  for (Queue* queue : queues) {
    queue->consumers->waiting_source = source;
    if (!std::exchange(queue->store->end_follows, true)) queue->store->publish();
  }
  return End::refused;
}

// The next stream numbers its transactions afresh, unless another source still feeds this one.
std::span<const ActorRef<Destination>> DynamicRouter::take_end() {
  for (Queue* queue : queues) queue->store->end_follows = false;
  if (sources == 1) {
    homes_.clear();
    order_.clear();
  }
  return members;
}

BlockedBy DynamicRouter::blame(const Destination* awaited, const std::string& route) const {
  if (awaited != nullptr || members.empty()) return Router::blame(awaited, route);
  const Queue* const queue = delays_end();
  return queue == nullptr ? BlockedBy() : queue->consumers->blame(nullptr, route);
}

bool DynamicRouter::move_front(Queue& from, Queue* idle) {
  // The other members have that end too, so the message would land in their next stream.
  if (from.store->ends() > 0) return false;
  const Entry* const front = from.store->front();
  if (front == nullptr || !front->has(MessageDescriptor::movable)) return false;
  const auto home = homes_.find(front->descriptor().transaction);
  const bool several_parts = home != homes_.end() && home->second.several_parts;
  if (idle != nullptr && several_parts) return false;

  static const std::string no_route;
  RouteSelection selection{{}, {}, false, &no_route};
  if (!(idle != nullptr ? want(*idle->destination, *front, selection) : choose(*front, nullptr, selection)))
    return false;
  Destination& to = *selection.chosen[0];
  if (home != homes_.end()) home->second.member = &to;
  Entry entry = from.store->pop();
  // A message that kills workers must still run out of chances.
  const std::uint8_t deliveries = entry.deliveries;
  to.push(std::move(entry));
  const auto queue =
      std::ranges::find(queues, &to, [](const Queue* member) { return member->destination.get(); });
  if (queue != queues.end()) (*queue)->store->set_last_deliveries(deliveries);
  return true;
}

void DynamicRouter::rebalance() {
  const auto is_live = [](const auto& member) { return member->in_service() && member->outlet()->live(); };
  if (std::ranges::none_of(members, is_live)) return;
  std::vector<Queue*> idle;
  std::ranges::copy_if(queues, std::back_inserter(idle), [](const Queue* queue) {
    return queue->store->load() == 0 && queue->consumers->has_idle();
  });
  for (Queue* queue : queues) {
    QueueStore& store = *queue->store;
    if (store.load() == 0 || (store.live() && (idle.empty() || store.config.batch_count > 0))) continue;
    Queue* target = nullptr;
    if (store.live()) {
      queue->consumers->recall();
      if (store.size() == 0) continue;
      target = idle.back();
      idle.pop_back();
    }
    std::size_t moves =
        std::min(max_moves_per_tick, target != nullptr ? (store.size() + 1) / 2 : store.size());
    while (moves > 0 && move_front(*queue, target)) --moves;
    store.pause();
    queue->consumers->note_progress();
  }
}

}  // namespace troupe::gateway
