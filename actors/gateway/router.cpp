#include "actors/gateway/router.hpp"

#include <unordered_map>

namespace troupe::gateway {
namespace {

class HashRouter final : public Router {
  bool choose(const Entry& entry, Destination* /*same*/, Selection& selection) override {
    const MessageDescriptor& descriptor = entry.descriptor();
    return !members.empty() &&
           want(*members[(descriptor.transaction % members.size() + descriptor.label) % members.size()], entry, selection);
  }
};

class DynamicRouter final : public Router {
  static constexpr std::size_t remembered = 65'536;

  bool choose(const Entry& entry, Destination* same, Selection& selection) override {
    const auto known = homes_.find(entry.descriptor().transaction);
    if (known != homes_.end() && has_member(known->second)) same = known->second;
    return has_member(same) ? want(*same, entry, selection) : want_least_loaded(entry, selection);
  }

  [[nodiscard]] Destination* sole() const override { return nullptr; }

  void on_routed(const MessageDescriptor& descriptor, Destination* last) override {
    if (homes_.insert_or_assign(descriptor.transaction, last).second) order_.push_back(descriptor.transaction);
    if (order_.size() <= remembered) return;
    homes_.erase(order_.front());
    order_.pop_front();
  }

  // The next stream numbers its transactions afresh, unless another source still feeds this one.
  std::span<const ActorRef<Destination>> take_end() override {
    if (sources == 1) {
      homes_.clear();
      order_.clear();
    }
    return members;
  }

  std::unordered_map<std::uint64_t, Destination*> homes_;
  std::deque<std::uint64_t> order_;
};

}  // namespace

bool Router::choose(const Entry& entry, Destination* /*same*/, Selection& selection) {
  return !members.empty() &&
         std::ranges::all_of(members, [&](const auto& member) { return want(*member, entry, selection); });
}

bool Router::has_member(const Destination* destination) const {
  return destination != nullptr &&
         std::ranges::any_of(members, [&](const auto& member) { return member.get() == destination; });
}

bool Router::want_least_loaded(const Entry& entry, Selection& selection) const {
  Destination* best = nullptr;
  const auto rank = [](const Destination& member) {
    return std::pair(member.outlet()->load(), member.last_used);
  };
  for (const auto& member : members) {
    if (!member->accepts(entry.descriptor().bytes) || !member->outlet()->live()) continue;
    if (best == nullptr || rank(*member) < rank(*best)) best = member.get();
  }
  if (best != nullptr) {
    selection.chosen.push_back(best);
    return true;
  }
  for (const auto& member : members) selection.awaited.push_back(member.get());
  std::ranges::stable_partition(selection.awaited, [](const Destination* member) {
    return member->in_service() && member->outlet()->live();
  });
  selection.wants_live = true;
  return false;
}

Blame Router::blame(const Destination* awaited) const {
  return has_member(awaited) ? awaited->outlet()->blame() : Blame{nullptr, title + " has no members"};
}

std::shared_ptr<Router> make_router(Policy policy) {
  if (policy == Policy::hash) return std::make_shared<HashRouter>();
  if (policy == Policy::dynamic) return std::make_shared<DynamicRouter>();
  return std::make_shared<Router>();
}

}  // namespace troupe::gateway
