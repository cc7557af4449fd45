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

// A restart would lose what is in a queue that stores nothing, so the journal counts that as dropped already.
void FlushTracker::save(Checkpoint& /*checkpoint*/) {
  if (forgotten) return;
  saved_as_at_risk_ = at_risk && entries > 0;
  nlohmann::json names = nlohmann::json::array();
  for (const auto& [name, onward] : channels) names.push_back(name);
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
    FlushTracker& tally = open({value.at("owner"), value.at("generation")});
    tally.upstream = value.at("upstream");
    tally.failures = {value.at("dead_lettered"), value.at("dropped")};
    for (const auto& channel : value.at("channels")) tally.channels[channel].unsettled = 1;
  }
}

FlushTracker& FlushTrackers::open(const FlushKey& key) {
  FlushTracker& tally = tallies_.try_emplace(key, changes_, key).first->second;
  tally.forgotten = false;
  return tally;
}

FlushTracker* FlushTrackers::find(const FlushKey& key) {
  const auto found = tallies_.find(key);
  return found == tallies_.end() || found->second.forgotten ? nullptr : &found->second;
}

std::optional<FailureCounts> FlushTrackers::outcome(const FlushKey& key) {
  FlushTracker* const tally = find(key);
  if (tally == nullptr) return FailureCounts();
  if (tally->entries > 0 ||
      std::ranges::any_of(tally->on_disk, [](const auto& kept) { return kept.second > 0; }))
    return std::nullopt;
  FailureCounts sum = tally->failures;
  bool complete = true;
  for (const auto& [channel, onward] : tally->channels) {
    if (onward.unsettled > 0)
      send_note(channel, {key.owner, key.generation, FlushNote::watch, onward.serial});
    complete = complete && onward.unsettled == 0;
    sum.dead_lettered += onward.failures.dead_lettered;
    sum.dropped += onward.failures.dropped;
  }
  return complete ? std::optional(sum) : std::nullopt;
}

void FlushTrackers::forget(const FlushKey& key) {
  FlushTracker* const tally = find(key);
  if (tally == nullptr) return;
  tally->forgotten = true;
  tally->on_disk.clear();
  changes_.erase_value(tally->value_key());
  for (const auto& [channel, onward] : std::exchange(tally->channels, {}))
    send_note(channel, {key.owner, key.generation, FlushNote::forget});
  forgotten_.push_back(key);
}

void FlushTrackers::forget_owner(std::uint64_t owner) {
  for (auto next = tallies_.lower_bound({owner, 0}); next != tallies_.end() && next->first.owner == owner;
       ++next)
    forget(next->first);
}

// Asking before any flush does lets an edit know whether a channel still has messages beyond it.
void FlushTrackers::tick() {
  for (const auto& [key, tally] : tallies_) {
    if (!tally.channels.empty()) outcome(key);
  }
  std::erase_if(forgotten_, [&](const FlushKey& key) {
    const auto found = tallies_.find(key);
    if (found == tallies_.end() || !found->second.forgotten) return true;
    return found->second.references == 0 && (tallies_.erase(found), true);
  });
}

}  // namespace troupe::gateway
