#include "actors/gateway/routing/router.hpp"

namespace troupe::gateway {

bool HashRouter::choose(const Entry& entry, Destination* /*same*/, RouteSelection& selection) {
  const MessageDescriptor& descriptor = entry.descriptor();
  return !members.empty() &&
         select_member(
             *members[(descriptor.transaction % members.size() + descriptor.label) % members.size()], entry,
             selection);
}

bool Router::choose(const Entry& entry, Destination* /*same*/, RouteSelection& selection) {
  return !members.empty() && std::ranges::all_of(members, [&](const auto& member) {
    return select_member(*member, entry, selection);
  });
}

bool Router::has_member(const Destination* destination) const {
  return destination != nullptr &&
         std::ranges::any_of(members, [&](const auto& member) { return member.get() == destination; });
}

bool Router::select_least_loaded(const Entry& entry, RouteSelection& selection) const {
  Destination* best = nullptr;
  const auto rank = [](const Destination& member) {
    return std::pair(member.outlet()->load(), member.last_used);
  };
  for (const auto& member : members) {
    if (!member->accepts(entry.descriptor().bytes) || !member->outlet()->live() ||
        !selection.fits_stream_of(*member))
      continue;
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

BlockedBy Router::blocked_by(const Destination* awaited, const std::string& route) const {
  if (!has_member(awaited)) return {nullptr, title + " has no members"};
  return awaited->awaits_others(route) ? BlockedBy{nullptr, awaited->stream->wait_reason()}
                                       : awaited->outlet()->blocked_by();
}

}  // namespace troupe::gateway
