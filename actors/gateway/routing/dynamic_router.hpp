// The router of a group with the `dynamic` policy, which balances load over the group's members.
#pragma once

#include <unordered_map>

#include "actors/gateway/routing/router.hpp"

namespace troupe::gateway {

struct Queue;

/// Sends each message to the least loaded member that has a reader. Later messages of the same transaction
/// follow the first one.
class DynamicRouter final : public Router {
 public:
  DynamicRouter() { dynamic = true; }

  /// Called at each tick. Moves waiting messages away from members that have no consumer left, and from busy
  /// members to idle ones.
  void rebalance();

  bool choose(const Entry& entry, Destination* batch_destination, RouteSelection& selection) override;
  [[nodiscard]] Destination* only_destination() const override { return nullptr; }
  void on_routed(const MessageDescriptor& descriptor, Destination* last) override;
  End check_end(const std::weak_ptr<Source>& source) override;
  std::span<const ActorRef<Destination>> commit_end() override;
  [[nodiscard]] BlockedBy blocked_by(const Destination* awaited, const std::string& route) const override;

  /// The members that consumers read. Only these take part in rebalancing.
  std::vector<Queue*> queues;

 private:
  /// The member that a transaction's messages go to.
  struct Affinity {
    Destination* member = nullptr;
    /// The transaction has had more than one message, so an idle member may not take one of them over.
    bool several_parts = false;
  };

  /// A member that must deliver its messages before the group's stream may end, or null.
  [[nodiscard]] const Queue* end_blocker() const;
  /// Moves the first message of `from` to `idle` or, if that is null, to the least loaded member. Returns
  /// false if the message cannot move.
  bool move_front(Queue& from, Queue* idle);

  /// By transaction number, for the most recent transactions.
  std::unordered_map<std::uint64_t, Affinity> affinities_;
  /// The keys of `affinities_`, oldest first.
  std::deque<std::uint64_t> order_;
};

}  // namespace troupe::gateway
