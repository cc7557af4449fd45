// Who feeds the current stream of a queue or a channel, and when that stream ends.
#pragma once

#include <map>
#include <set>

#include "actors/gateway/context.hpp"
#include "platform/gateway_file/config.hpp"

namespace troupe::gateway {

class StreamTracker final : public Persistent {
 public:
  using OnEnd = std::function<void(bool incomplete)>;

  StreamTracker(GatewayContext& context, std::string key, std::string title, OnEnd on_end);

  void configure(const std::set<std::string>& routes, const QueueConfig& config);
  [[nodiscard]] bool has_ended(const std::string& route) const {
    return !ended_routes_.empty() && ended_routes_.contains(route);
  }
  /// Ignores a route that it does not wait for.
  void end_route(const std::string& route, bool incomplete);
  [[nodiscard]] const std::set<std::string>& routes() const { return routes_; }

  /// One that is `early` comes from a worker that has ended this stream. It does not keep the stream open,
  /// and belongs to the next one unless it sends something first.
  void add_producer(std::uint64_t producer, bool early);
  void note_sending(std::uint64_t producer) {
    if (!early_.empty() && early_.erase(producer) > 0) open_.insert(producer);
  }
  /// For a worker, before `end_producer`.
  void note_ended_by(std::uint64_t process, const std::string& input);
  void end_producer(std::uint64_t producer, bool incomplete);
  void end_for_absent_worker(bool incomplete);
  void remove_producer(std::uint64_t producer);
  /// A producer has died. One that is `covered` is a worker whose jobs others take over, so nothing is
  /// missing.
  void count_loss(bool covered);
  /// A new producer takes a dead one's place.
  void replace_loss(bool prefer_covered);

  [[nodiscard]] bool is_open(std::uint64_t producer) const { return open_.contains(producer); }
  [[nodiscard]] bool is_early(std::uint64_t producer) const { return early_.contains(producer); }
  [[nodiscard]] bool was_ended_by(std::uint64_t process) const { return ended_processes_.contains(process); }
  /// A worker of that queue has ended it.
  [[nodiscard]] bool was_ended_from(const std::string& input) const { return ended_inputs_.contains(input); }
  [[nodiscard]] bool has_open_producers() const { return !open_.empty(); }
  [[nodiscard]] bool has_one_feeder() const { return open_.size() == 1 && early_.empty() && routes_.empty(); }
  /// The last run had stored it as complete, with no producer open.
  [[nodiscard]] bool was_complete() const { return as_recovered_ && will_end() && !has_losses(); }
  void note_earlier_producer() { as_recovered_ = false; }
  /// For one that `was_complete`. It does not wait for producers to reconnect.
  void end_now();
  /// A producer has ended it, but others have not.
  [[nodiscard]] bool is_ending() const { return ended_producers_ > 0; }
  /// It cannot end until a producer comes that is not here yet.
  [[nodiscard]] bool lacks_producers() const {
    return is_ending() && (lost_ > 0 || ended_producers_ + open_.size() < min_producers_);
  }
  /// All that it waits for is time to pass.
  [[nodiscard]] bool will_end() const {
    return ended_routes_.size() == routes_.size() && open_.empty() && ended_producers_ >= min_producers_ &&
           ended_producers_ + ended_routes_.size() > 0;
  }
  [[nodiscard]] bool lacks_messages() const { return lost_ > 0; }
  [[nodiscard]] bool has_losses() const { return lost_ + covered_ > 0; }
  [[nodiscard]] Seconds replacement_timeout() const { return replacement_timeout_; }
  /// What keeps it from ending, if something has ended or died. Empty otherwise.
  [[nodiscard]] std::string awaits() const;

  void tick() {
    if (ended_producers_ > 0 || !ended_routes_.empty()) end_if_complete();
  }
  void erase();
  void save(Checkpoint& checkpoint) override;

  /// Gives the name of a queue whose workers have yet to do their part of this stream, or nothing.
  std::function<std::string()> awaited_input = [] { return std::string(); };

 private:
  void end_if_complete();
  void note_change() {
    if (stores_) mark_changed();
  }

  GatewayContext& context_;
  std::string key_;
  std::string title_;
  OnEnd on_end_;
  bool stores_ = true;
  std::size_t min_producers_ = 1;
  Seconds replacement_timeout_{0};

  std::set<std::string> routes_;
  std::set<std::string> ended_routes_;
  std::set<std::uint64_t> open_;
  std::set<std::uint64_t> early_;
  std::set<std::uint64_t> ended_processes_;
  std::set<std::string> ended_inputs_;
  std::size_t ended_producers_ = 0;
  /// Dead producers that have not been replaced.
  std::size_t lost_ = 0;
  std::size_t covered_ = 0;
  Clock::time_point last_loss_ = Clock::now();
  bool incomplete_ = false;
  bool as_recovered_ = true;
};

}  // namespace troupe::gateway
