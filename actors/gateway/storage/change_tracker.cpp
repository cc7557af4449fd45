#include "actors/gateway/storage/change_tracker.hpp"

#include <nlohmann/json.hpp>

namespace troupe::gateway {

Persistent::~Persistent() {
  for (ChangeTracker::Parts* parts : {&changes_.changed_, &changes_.saved_, &changes_.unsynced_})
    parts->erase(id_);
}

void Persistent::add_to_changed() {
  if (id_ == 0) id_ = ++changes_.last_id_;
  changed_ = true;
  changes_.changed_.emplace(id_, this);
}

nlohmann::json ChangeTracker::value(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? nlohmann::json() : nlohmann::json::parse(found->second);
}

void ChangeTracker::set_value(const std::string& key, nlohmann::json value, bool essential) {
  value["matters"] = essential;
  std::string text = value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  if (std::string& kept = values_[key]; kept != text) {
    kept = std::move(text);
    changed_keys_.insert(key);
  }
}

void ChangeTracker::erase_value(const std::string& key) {
  if (values_.erase(key) > 0) changed_keys_.insert(key);
}

void ChangeTracker::erase_values_if_none_essential() {
  if (std::ranges::any_of(values_,
                          [&](const auto& kept) { return value(kept.first).value("matters", true); }))
    return;
  for (const auto& [key, text] : std::exchange(values_, {})) changed_keys_.insert(key);
}

void ChangeTracker::save(Checkpoint& checkpoint) {
  for (const std::string& key : std::exchange(erased_logs_, {})) checkpoint.commit.queues[key] = {};
  saved_.merge(changed_);
  changed_.clear();
  for (const auto& [number, part] : saved_) part->changed_ = false;
  for (const auto& [number, part] : saved_) part->save(checkpoint);
  save_values(checkpoint);

  before_snapshot_ += std::exchange(after_snapshot_, 0);
  if (checkpoint.with_messages) {
    ++checkpoints_;
    saved_epoch_ = epoch_;
    before_snapshot_ = 0;
  }
  ++epoch_;
  snapshot_outdated_ = false;
  arrivals_ = 0;
}

void ChangeTracker::save_values(Checkpoint& checkpoint) {
  for (const std::string& key : std::exchange(changed_keys_, {})) {
    const auto found = values_.find(key);
    checkpoint.commit.values[key] = found == values_.end() ? "" : found->second;
  }
}

// A callback may destroy another part, which then removes itself from these lists. So they are emptied one
// part at a time, and not iterated.
void ChangeTracker::notify_parts(bool synced) {
  while (!saved_.empty()) {
    Persistent* const part = unsynced_.insert(saved_.extract(saved_.begin())).position->second;
    part->on_committed();
  }
  if (!synced) return;
  last_synced_ = checkpoints_;
  while (!unsynced_.empty()) unsynced_.extract(unsynced_.begin()).mapped()->on_synced();
}

}  // namespace troupe::gateway
