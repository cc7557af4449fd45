// A dynamic group: each message goes to the live member with the least load. What a member has not delivered
// yet moves to another if that member has no consumer left, or if the other has nothing to do.
#pragma once

#include <unordered_map>

#include "actors/gateway/routing/router.hpp"

namespace troupe::gateway {

struct Queue;

class DynamicRouter final : public Router {
 public:
  DynamicRouter() { dynamic = true; }

  void rebalance();

  bool choose(const Entry& entry, Destination* same, RouteSelection& selection) override;
  [[nodiscard]] Destination* sole() const override { return nullptr; }
  void on_routed(const MessageDescriptor& descriptor, Destination* last) override;
  End meet_end(const std::weak_ptr<Source>& source) override;
  std::span<const ActorRef<Destination>> take_end() override;
  [[nodiscard]] BlockedBy blame(const Destination* awaited, const std::string& route) const override;

  /// The members that consumers read.
  std::vector<Queue*> queues;

 private:
  /// Where a transaction's parts go.
  struct Home {
    Destination* member = nullptr;
    bool several_parts = false;
  };

  [[nodiscard]] const Queue* delays_end() const;
  /// Moves the queue's first message to `idle` or, if that is null, to the best member. False if it cannot.
  bool move_front(Queue& from, Queue* idle);

  std::unordered_map<std::uint64_t, Home> homes_;
  std::deque<std::uint64_t> order_;
};

}  // namespace troupe::gateway
