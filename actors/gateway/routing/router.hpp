// Routers choose the destinations of each message that a Source moves along a route in a gateway. A route
// leads to a queue, a gateway channel or a group of them, whose destinations are the router's members.
#pragma once

#include <span>

#include "actors/gateway/routing/destination.hpp"
#include "platform/gateway_file/config.hpp"

namespace troupe::gateway {

/// The result of routing one message. Each of the source's routers adds to it.
struct RouteSelection {
  /// The destinations that will get the message.
  std::vector<Destination*> chosen;
  /// The destinations that the source must wait for.
  std::vector<Destination*> awaited;
  /// An awaited destination must have a reader, and not only room.
  bool wants_live = false;
  /// The source's `route_name`.
  const std::string* route = nullptr;
};

/// The base class broadcasts: every member gets every message. A route to one queue is the case of a single
/// member. Subclasses implement the other group policies, and a queue's delivery to its consumers.
class Router {
 public:
  /// Whether the end-of-stream marker may leave its source. With `stays` the source goes idle, and with
  /// `refused` it also shows as blocked.
  enum class End : std::uint8_t { passes, stays, refused };

  virtual ~Router() = default;

  /// Adds the entry's destinations to `selection`. Returns false if the entry must wait. If the entry
  /// continues a batch, `batch_destination` is where the batch has gone so far; otherwise it is null.
  virtual bool choose(const Entry& entry, Destination* batch_destination, RouteSelection& selection);
  /// The member that would be chosen for any message, or null if the choice depends on the message.
  [[nodiscard]] virtual Destination* only_destination() const {
    return members.size() == 1 ? members[0].get() : nullptr;
  }
  /// Called after an entry was routed. `last` is the last of the destinations that this router chose.
  virtual void on_routed(const MessageDescriptor& /*descriptor*/, Destination* /*last*/) {}
  /// Decides whether the end of a stream may leave `source` now. If not, the router wakes the source later.
  virtual End check_end(const std::weak_ptr<Source>& /*source*/) { return End::passes; }
  /// Called when the end of a stream leaves the source. Returns the destinations that get the end.
  [[nodiscard]] virtual std::span<const ActorRef<Destination>> commit_end() { return members; }
  // A "no result" marker tells a merge not to wait for a transaction. Consumers must not see these markers,
  // so their router absorbs them instead of choosing a destination.
  [[nodiscard]] virtual bool absorbs_no_result() const { return false; }
  [[nodiscard]] virtual bool ready_to_absorb() const { return true; }
  virtual void absorb(Entry /*entry*/) {}
  /// Says why the router refused an entry. `awaited` is the first destination that the source waits for, or
  /// null.
  [[nodiscard]] virtual BlockedBy blocked_by(const Destination* awaited, const std::string& route) const;

  std::string title;
  std::vector<ActorRef<Destination>> members;
  /// The number of routes that lead to this router.
  int sources = 0;
  /// This is a DynamicRouter, which may later move an undelivered message to another member.
  bool dynamic = false;
  std::uint64_t routed_count = 0;

 protected:
  /// Adds `member` to the chosen destinations if it can take the entry, and otherwise to the awaited ones.
  /// Returns true in the first case.
  static bool select_member(Destination& member, const Entry& entry, RouteSelection& selection) {
    const bool accepts = member.accepts(entry.descriptor().bytes) && !member.awaits_others(*selection.route);
    (accepts ? selection.chosen : selection.awaited).push_back(&member);
    return accepts;
  }
  [[nodiscard]] bool has_member(const Destination* destination) const;
  /// Chooses the member with the least load among those that have room and a reader. In a tie, the least
  /// recently used one wins. If there is none, the source waits for all members.
  bool select_least_loaded(const Entry& entry, RouteSelection& selection) const;
};

/// Sends each message to member number (transaction + label) mod the number of members.
class HashRouter final : public Router {
  bool choose(const Entry& entry, Destination* batch_destination, RouteSelection& selection) override;
};

}  // namespace troupe::gateway
