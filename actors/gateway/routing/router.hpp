// The far end of a route: it says which destinations get a message.
#pragma once

#include <span>

#include "actors/gateway/routing/destination.hpp"
#include "platform/gateway_file/config.hpp"

namespace troupe::gateway {

/// One message's destinations, or else what it must wait for.
struct RouteSelection {
  std::vector<Destination*> chosen;
  std::vector<Destination*> awaited;
  bool wants_live = false;
  /// Where the message comes from.
  const std::string* route = nullptr;
};

/// By itself, it gives every message to every member.
class Router {
 public:
  enum class End : std::uint8_t { passes, stays, refused };

  virtual ~Router() = default;

  /// False if the entry must wait. `same` took the entry before it, in one batch; or is null.
  virtual bool choose(const Entry& entry, Destination* same, RouteSelection& selection);
  /// The member that gets the next messages whatever they are, or null.
  [[nodiscard]] virtual Destination* sole() const { return members.size() == 1 ? members[0].get() : nullptr; }
  /// The entry went to `last`, among others.
  virtual void on_routed(const MessageDescriptor& /*descriptor*/, Destination* /*last*/) {}
  /// Whether the end of a stream may leave its source. If not, the router wakes that source when it may.
  virtual End meet_end(const std::weak_ptr<Source>& /*source*/) { return End::passes; }
  /// Gives those that the end goes to.
  [[nodiscard]] virtual std::span<const ActorRef<Destination>> take_end() { return members; }
  // For a router whose members must not see that a transaction has no result.
  [[nodiscard]] virtual bool absorbs_no_result() const { return false; }
  [[nodiscard]] virtual bool ready_to_absorb() const { return true; }
  virtual void absorb(Entry /*entry*/) {}
  /// After a refusal, with the first that was awaited.
  [[nodiscard]] virtual BlockedBy blame(const Destination* awaited, const std::string& route) const;

  std::string title;
  std::vector<ActorRef<Destination>> members;
  /// How many routes lead to it.
  int sources = 0;
  /// It may choose again for a message that has not been delivered.
  bool dynamic = false;
  std::uint64_t routed_count = 0;

 protected:
  static bool want(Destination& member, const Entry& entry, RouteSelection& selection) {
    const bool accepts = member.accepts(entry.descriptor().bytes) && !member.awaits_others(*selection.route);
    (accepts ? selection.chosen : selection.awaited).push_back(&member);
    return accepts;
  }
  [[nodiscard]] bool has_member(const Destination* destination) const;
  /// The live one with room and the least load; in a tie, the one that was unused longest.
  bool want_least_loaded(const Entry& entry, RouteSelection& selection) const;
};

class HashRouter final : public Router {
  bool choose(const Entry& entry, Destination* same, RouteSelection& selection) override;
};

}  // namespace troupe::gateway
