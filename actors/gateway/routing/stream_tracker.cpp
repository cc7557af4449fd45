#include "actors/gateway/routing/stream_tracker.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace troupe::gateway {
namespace {

// The list of processes only serves to mark a worker's next producer as early, so dropping some does little
// harm.
constexpr std::size_t max_ended_processes = 4096;

}  // namespace

StreamTracker::StreamTracker(GatewayContext& context, std::string key, std::string title, OnEnd on_end)
    : Persistent(context.changes),
      context_(context),
      key_(std::move(key)),
      title_(std::move(title)),
      on_end_(std::move(on_end)) {
  const nlohmann::json value = changes_.value(key_);
  if (value.is_null()) return;
  value.at("ended_routes").get_to(ended_routes_);
  ended_producers_ = value.at("ended_producers");
  value.at("ended_processes").get_to(ended_processes_);
  value.at("ended_inputs").get_to(ended_inputs_);
  lost_ = value.at("lost");
  covered_ = value.at("covered");
  incomplete_ = value.at("incomplete");
}

void StreamTracker::save(Checkpoint& /*checkpoint*/) {
  if (!is_stored_ || (ended_routes_.empty() && ended_producers_ == 0 && !has_losses()))
    return changes_.erase_value(key_);
  changes_.set_value(key_,
                     {{"ended_routes", ended_routes_},
                      {"ended_producers", ended_producers_},
                      {"ended_processes", ended_processes_},
                      {"ended_inputs", ended_inputs_},
                      {"lost", lost_},
                      {"covered", covered_},
                      {"incomplete", incomplete_}},
                     true);
}

void StreamTracker::erase() {
  is_stored_ = false;
  changes_.erase_value(key_);
}

void StreamTracker::configure(const std::set<std::string>& routes, const QueueConfig& config) {
  routes_ = routes;
  if (std::erase_if(ended_routes_, [&](const std::string& route) { return !routes.contains(route); }) > 0)
    note_change();
  min_producers_ = config.producers == 1 && !routes_.empty() ? 0 : config.producers;
  replacement_timeout_ = config.replacement_timeout;
  is_stored_ = config.durability != Durability::none;
  if (!is_stored_) changes_.erase_value(key_);
  tick();
}

void StreamTracker::end_route(const std::string& route, bool incomplete) {
  if (!routes_.contains(route)) return;
  ended_routes_.insert(route);
  incomplete_ = incomplete_ || incomplete;
  note_change();
  end_if_complete();
}

void StreamTracker::add_producer(std::uint64_t producer, bool early) {
  (early ? early_ : open_).insert(producer);
}

void StreamTracker::note_ended_by(std::uint64_t process, const std::string& input) {
  ended_inputs_.insert(input);
  if (ended_processes_.size() < max_ended_processes) ended_processes_.insert(process);
}

void StreamTracker::end_producer(std::uint64_t producer, bool incomplete) {
  if (open_.erase(producer) + early_.erase(producer) == 0) return;
  ++ended_producers_;
  as_recovered_ = false;
  incomplete_ = incomplete_ || incomplete;
  note_change();
  end_if_complete();
}

void StreamTracker::end_for_absent_worker(bool incomplete) {
  ended_producers_ = std::max<std::size_t>(min_producers_, 1);
  incomplete_ = incomplete_ || incomplete;
  note_change();
  end_if_complete();
}

void StreamTracker::remove_producer(std::uint64_t producer) {
  if (open_.erase(producer) + early_.erase(producer) > 0) tick();
}

void StreamTracker::count_loss(bool covered) {
  ++(covered ? covered_ : lost_);
  if (!covered) last_loss_ = Clock::now();
  note_change();
}

void StreamTracker::replace_loss(bool prefer_covered) {
  if (!has_losses()) return;
  --(lost_ == 0 || (prefer_covered && covered_ > 0) ? covered_ : lost_);
  note_change();
}

void StreamTracker::end_if_complete() {
  if (!will_end() || context_.awaits_clients || context_.stopped) return;
  if (lost_ > 0 && Clock::now() - last_loss_ < replacement_timeout_) return;
  end_now();
}

void StreamTracker::end_now() {
  as_recovered_ = false;
  if (lost_ == 0 && !ended_inputs_.empty() && !awaited_input().empty()) return;
  if (lost_ > 0)
    log(LogLevel::warn, fmt::format("the stream of {} ends incomplete, since a producer died", title_));
  const bool incomplete = std::exchange(incomplete_, false) || lost_ > 0;
  ended_routes_.clear();
  ended_processes_.clear();
  ended_inputs_.clear();
  ended_producers_ = lost_ = covered_ = 0;
  open_.swap(early_);
  note_change();
  on_end_(incomplete);
}

std::string StreamTracker::wait_reason() const {
  if (has_losses() && (open_.empty() || lost_ > 0)) {
    const std::size_t dead = lost_ + covered_;
    return fmt::format("{} waits for a producer to replace {} that died", title_,
                       dead == 1 ? "one" : std::to_string(dead));
  }
  if (ended_routes_.empty() && ended_producers_ == 0) return "";
  for (const std::string& route : routes_) {
    if (!ended_routes_.contains(route))
      return fmt::format(R"({} waits for the route from "{}" to end the stream)", title_, route);
  }
  if (!open_.empty()) return fmt::format("{} waits for its open producers to end the stream", title_);
  if (const std::string input = ended_inputs_.empty() ? "" : awaited_input(); !input.empty())
    return fmt::format(R"({} waits for a worker of "{}" to end the stream)", title_, input);
  if (ended_producers_ >= min_producers_) return "";
  return fmt::format("{} needs {} producers to end the stream, and has had {}", title_, min_producers_,
                     ended_producers_);
}

}  // namespace troupe::gateway
