#include "actors/gateway/dealer.hpp"

#include <unordered_map>

namespace troupe::gateway {
namespace {

class HashDealer final : public Dealer {
  bool choose(const Entry& entry, Destination* /*same*/, Hand& hand) override {
    const Slip& slip = entry.slip();
    return !members.empty() &&
           want(*members[(slip.transaction % members.size() + slip.label) % members.size()], entry, hand);
  }
};

class DynamicDealer final : public Dealer {
  static constexpr std::size_t remembered = 65'536;

  bool choose(const Entry& entry, Destination* same, Hand& hand) override {
    const auto known = homes_.find(entry.slip().transaction);
    if (known != homes_.end() && has_member(known->second)) same = known->second;
    return has_member(same) ? want(*same, entry, hand) : want_least_loaded(entry, hand);
  }

  [[nodiscard]] Destination* sole() const override { return nullptr; }

  void dealt(const Slip& slip, Destination* last) override {
    if (homes_.insert_or_assign(slip.transaction, last).second) order_.push_back(slip.transaction);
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

bool Dealer::choose(const Entry& entry, Destination* /*same*/, Hand& hand) {
  return !members.empty() &&
         std::ranges::all_of(members, [&](const auto& member) { return want(*member, entry, hand); });
}

bool Dealer::has_member(const Destination* destination) const {
  return destination != nullptr &&
         std::ranges::any_of(members, [&](const auto& member) { return member.get() == destination; });
}

bool Dealer::want_least_loaded(const Entry& entry, Hand& hand) const {
  Destination* best = nullptr;
  const auto rank = [](const Destination& member) {
    return std::pair(member.outlet()->load(), member.last_used);
  };
  for (const auto& member : members) {
    if (!member->accepts(entry.slip().bytes) || !member->outlet()->live()) continue;
    if (best == nullptr || rank(*member) < rank(*best)) best = member.get();
  }
  if (best != nullptr) {
    hand.chosen.push_back(best);
    return true;
  }
  for (const auto& member : members) hand.awaited.push_back(member.get());
  std::ranges::stable_partition(hand.awaited, [](const Destination* member) {
    return member->in_service() && member->outlet()->live();
  });
  hand.wants_live = true;
  return false;
}

Blame Dealer::blame(const Destination* awaited) const {
  return has_member(awaited) ? awaited->outlet()->blame() : Blame{nullptr, title + " has no members"};
}

std::shared_ptr<Dealer> make_dealer(Policy policy) {
  if (policy == Policy::hash) return std::make_shared<HashDealer>();
  if (policy == Policy::dynamic) return std::make_shared<DynamicDealer>();
  return std::make_shared<Dealer>();
}

}  // namespace troupe::gateway
