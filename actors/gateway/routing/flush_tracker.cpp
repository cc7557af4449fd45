#include "actors/gateway/routing/flush_tracker.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace troupe::gateway {
namespace {

constexpr std::size_t max_failed_copies = 65'536;

}  // namespace

void FlushTracker::count(const Entry& entry, Disposition disposition) {
  mark_changed();
  if (entry.has(MessageDescriptor::copied)) {
    if (failed_copies_.size() >= max_failed_copies) failed_copies_.erase(failed_copies_.begin());
    Disposition& worst = failed_copies_[entry.sequence()];
    if (worst >= disposition) return;
    if (std::exchange(worst, disposition) == Disposition::dead_lettered) --failures.dead_lettered;
  }
  ++(disposition == Disposition::dropped ? failures.dropped : failures.dead_lettered);
}

void FlushTracker::withdraw_dead_letter(const Entry& entry) {
  if (entry.has(MessageDescriptor::copied) || failures.dead_lettered == 0) return;
  --failures.dead_lettered;
  mark_changed();
}

std::string FlushTracker::value_key() const { return fmt::format("tally/{}-{}", key.owner, key.generation); }

// A restart would lose the messages in a queue that is not stored, so the journal already counts them as
// dropped.
void FlushTracker::save(Checkpoint& /*checkpoint*/) {
  if (forgotten) return;
  saved_as_at_risk_ = at_risk && entries > 0;
  nlohmann::json names = nlohmann::json::array();
  for (const auto& [name, downstream] : channels) names.push_back(name);
  const std::uint64_t dropped = failures.dropped + (at_risk ? entries : 0);
  changes_.set_value(value_key(),
                     {{"owner", key.owner},
                      {"generation", key.generation},
                      {"upstream", upstream},
                      {"channels", names},
                      {"dead_lettered", failures.dead_lettered},
                      {"dropped", dropped}},
                     !channels.empty() || failures.dead_lettered + dropped > 0);
}

void FlushTracker::on_committed() {
  if (saved_as_at_risk_) mark_changed();
  at_risk = at_risk && entries > 0;
}

void FlushTrackers::recover() {
  for (const auto& [name, text] : changes_.values()) {
    if (!name.starts_with("tally/")) continue;
    const nlohmann::json value = changes_.value(name);
    FlushTracker& tracker = open({value.at("owner"), value.at("generation")});
    tracker.upstream = value.at("upstream");
    tracker.failures = {value.at("dead_lettered"), value.at("dropped")};
    for (const auto& channel : value.at("channels")) tracker.channels[channel].unsettled = 1;
  }
}

FlushTracker& FlushTrackers::open(const FlushKey& key) {
  FlushTracker& tracker = trackers_.try_emplace(key, changes_, key).first->second;
  tracker.forgotten = false;
  return tracker;
}

FlushTracker* FlushTrackers::find(const FlushKey& key) {
  const auto found = trackers_.find(key);
  return found == trackers_.end() || found->second.forgotten ? nullptr : &found->second;
}

std::optional<FailureCounts> FlushTrackers::outcome(const FlushKey& key) {
  FlushTracker* const tracker = find(key);
  if (tracker == nullptr) return FailureCounts();
  if (tracker->entries > 0 ||
      std::ranges::any_of(tracker->on_disk, [](const auto& kept) { return kept.second > 0; }))
    return std::nullopt;
  FailureCounts sum = tracker->failures;
  bool complete = true;
  for (const auto& [channel, downstream] : tracker->channels) {
    if (downstream.unsettled > 0)
      send_note(channel, {key.owner, key.generation, FlushNote::watch, downstream.serial});
    complete = complete && downstream.unsettled == 0;
    sum.dead_lettered += downstream.failures.dead_lettered;
    sum.dropped += downstream.failures.dropped;
  }
  return complete ? std::optional(sum) : std::nullopt;
}

void FlushTrackers::forget(const FlushKey& key) {
  FlushTracker* const tracker = find(key);
  if (tracker == nullptr) return;
  tracker->forgotten = true;
  tracker->on_disk.clear();
  changes_.erase_value(tracker->value_key());
  for (const auto& [channel, downstream] : std::exchange(tracker->channels, {}))
    send_note(channel, {key.owner, key.generation, FlushNote::forget});
  forgotten_.push_back(key);
}

void FlushTrackers::forget_owner(std::uint64_t owner) {
  for (auto next = trackers_.lower_bound({owner, 0}); next != trackers_.end() && next->first.owner == owner;
       ++next)
    forget(next->first);
}

// Other gateways are asked even when no flush waits, so that an edit that removes a channel knows whether
// messages are still unsettled at its other end.
void FlushTrackers::tick() {
  for (const auto& [key, tracker] : trackers_) {
    if (!tracker.channels.empty()) outcome(key);
  }
  std::erase_if(forgotten_, [&](const FlushKey& key) {
    const auto found = trackers_.find(key);
    if (found == trackers_.end() || !found->second.forgotten) return true;
    return found->second.references == 0 && (trackers_.erase(found), true);
  });
}

}  // namespace troupe::gateway
