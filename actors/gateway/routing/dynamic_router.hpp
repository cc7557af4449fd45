// Load balancing in a gateway (Troupe's message broker). A group is several queues or channels to other
// gateways (its members) under one name. This Router chooses a member for each message that is sent to a
// group with the `dynamic` policy. router.hpp describes the functions that it overrides.
#pragma once

#include <unordered_map>

#include "actors/gateway/routing/router.hpp"

namespace troupe::gateway {

struct Queue;

/// Sends each message to the member with the fewest waiting and unacknowledged messages, among those that
/// somebody reads. Messages with the same transaction number are parts of one piece of work, so they all go
/// to the member that got the first.
class DynamicRouter final : public Router {
 public:
  DynamicRouter() { dynamic = true; }

  /// Called every 50 ms. Moves waiting messages away from members that have no consumer left, and from busy
  /// members to idle ones.
  void rebalance();

  bool choose(const Entry& entry, Destination* batch_destination, RouteSelection& selection) override;
  [[nodiscard]] Destination* only_destination() const override { return nullptr; }
  void on_routed(const MessageDescriptor& descriptor, Destination* last) override;
  /// Holds the end-of-stream marker back until the members have delivered their messages. Otherwise one
  /// member's consumers might see the end and stop, and could not take over if another member's consumer
  /// died.
  End check_end(const std::weak_ptr<Source>& source) override;
  std::span<const ActorRef<Destination>> commit_end() override;
  [[nodiscard]] BlockedBy blocked_by(const Destination* awaited, const std::string& route) const override;

  /// The members that are queues with no route out of them, so that consumers read them. Only these are
  /// rebalanced. The Graph owns them, and renews this list when the configuration changes.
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
  /// false if the message cannot move. That is so if the message did not come through this router, if the
  /// target is full, or if `from` holds an end-of-stream marker. The target then has that marker too, and the
  /// message would land behind it.
  bool move_front(Queue& from, Queue* idle);

  /// By transaction number, for the last 65,536 transactions.
  std::unordered_map<std::uint64_t, Affinity> affinities_;
  /// The keys of `affinities_`, oldest first.
  std::deque<std::uint64_t> order_;
};

}  // namespace troupe::gateway
