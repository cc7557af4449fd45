#include "actors/gateway/routing/stream_tracker.hpp"

#include <fmt/core.h>

#include <algorithm>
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
  uncovered_losses_ = value.at("lost");
  covered_losses_ = value.at("covered");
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
                      {"lost", uncovered_losses_},
                      {"covered", covered_losses_},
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

bool StreamTracker::is_in_step_with(const StreamTracker& other) const {
  const auto is_ahead_of = [](const StreamTracker& ahead, const StreamTracker& behind) {
    return std::ranges::any_of(behind.ended_routes_, [&](const std::string& route) {
      return ahead.routes_.contains(route) && !ahead.has_ended(route);
    });
  };
  return !is_ahead_of(*this, other) && !is_ahead_of(other, *this);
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
  ++(covered ? covered_losses_ : uncovered_losses_);
  if (!covered) last_loss_ = Clock::now();
  note_change();
}

void StreamTracker::replace_loss(bool prefer_covered) {
  if (!has_losses()) return;
  --(uncovered_losses_ == 0 || (prefer_covered && covered_losses_ > 0) ? covered_losses_ : uncovered_losses_);
  note_change();
}

void StreamTracker::end_if_complete() {
  if (!all_feeders_ended() || context_.awaits_clients || context_.stopped) return;
  if (uncovered_losses_ > 0 && Clock::now() - last_loss_ < replacement_timeout_) return;
  end_now();
}

void StreamTracker::end_now() {
  as_recovered_ = false;
  if (uncovered_losses_ == 0 && !ended_inputs_.empty() && !awaited_input().empty()) return;
  if (uncovered_losses_ > 0)
    log(LogLevel::warn, fmt::format("the stream of {} ends incomplete, since a producer died", title_));
  const bool incomplete = std::exchange(incomplete_, false) || uncovered_losses_ > 0;
  ended_routes_.clear();
  ended_processes_.clear();
  ended_inputs_.clear();
  ended_producers_ = uncovered_losses_ = covered_losses_ = 0;
  open_.swap(early_);
  note_change();
  on_end_(incomplete);
}

std::string StreamTracker::wait_reason() const {
  if (has_losses() && (open_.empty() || uncovered_losses_ > 0)) {
    const std::size_t dead = uncovered_losses_ + covered_losses_;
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
