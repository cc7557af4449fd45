// Decides when the current stream of a gateway's queue, or of a channel to another gateway, ends. A stream is
// a series of messages that is closed by an end marker, and the next stream follows it in the same queue.
//
// Several feeders may write to one stream: producers, and routes from other queues. Each sends an end of its
// own, but readers must see only one, after the last. The queue's Destination actor owns the tracker, and
// appends that one marker when `OnEnd` is called.
#pragma once

#include <map>
#include <set>

#include "actors/gateway/context.hpp"
#include "platform/gateway_file/config.hpp"

namespace troupe::gateway {

/// The stream ends when every route and every open producer (connected, and not yet finished) has ended it,
/// and at least the queue's configured number of `producers` have. If a producer dies, the stream waits for a
/// replacement, and ends as incomplete if none comes in time.
///
/// A worker is a process that consumes from one queue (its input) and produces to another. See
/// clients/workers.hpp. `producer` and `process` are random ids, and a route is named after the node where it
/// starts.
class StreamTracker final : public Persistent {
 public:
  /// Called when the stream ends. `incomplete` says that some of its messages are missing.
  using OnEnd = std::function<void(bool incomplete)>;

  /// Restores the state that is stored on disk under `key`. `title` names the queue in messages to users.
  StreamTracker(GatewayContext& context, std::string key, std::string title, OnEnd on_end);

  /// Sets the names of the routes that the stream waits for, and the queue's settings.
  void configure(const std::set<std::string>& routes, const QueueConfig& config);
  [[nodiscard]] bool has_ended(const std::string& route) const {
    return !ended_routes_.empty() && ended_routes_.contains(route);
  }
  /// Records that a route has ended the stream. A route that the stream does not wait for is ignored.
  void end_route(const std::string& route, bool incomplete);
  /// Whether a message may be moved between the two queues. A route ends all its queues' streams at once. So
  /// if a route that feeds both is listed as ended in only one, the other has already begun its next stream.
  [[nodiscard]] bool is_in_step_with(const StreamTracker& other) const;
  [[nodiscard]] const std::set<std::string>& routes() const { return routes_; }

  /// A worker that has ended this stream may open its producer for the next while others are still sending.
  /// That producer is `early`: it does not keep this stream open, and becomes open when the next one begins.
  void add_producer(std::uint64_t producer, bool early);
  /// An early producer that sends something joins the current stream after all.
  void note_sending(std::uint64_t producer) {
    if (!early_.empty() && early_.erase(producer) > 0) open_.insert(producer);
  }
  /// Records that a worker of the queue `input` is ending the stream. Call it before `end_producer`.
  void note_ended_by(std::uint64_t process, const std::string& input);
  void end_producer(std::uint64_t producer, bool incomplete);
  /// Acts as if all required producers had ended the stream, when the worker that would have done so is gone.
  void end_for_absent_worker(bool incomplete);
  /// The producer has left without ending the stream.
  void remove_producer(std::uint64_t producer);
  /// Records a producer's death. A loss is `covered` if the producer was a worker whose input other workers
  /// take over, so that no message is missing.
  void count_loss(bool covered);
  /// A new producer takes a dead one's place, if there is any. It replaces an uncovered loss first.
  /// `prefer_covered` is for a worker that reconnects after a restart, since its own absence was counted as
  /// covered.
  void replace_loss(bool prefer_covered);

  [[nodiscard]] bool is_open(std::uint64_t producer) const { return open_.contains(producer); }
  [[nodiscard]] bool is_early(std::uint64_t producer) const { return early_.contains(producer); }
  [[nodiscard]] bool was_ended_by(std::uint64_t process) const { return ended_processes_.contains(process); }
  /// True if a worker of the queue `input` has ended this stream.
  [[nodiscard]] bool was_ended_from(const std::string& input) const { return ended_inputs_.contains(input); }
  [[nodiscard]] bool has_open_producers() const { return !open_.empty(); }
  /// True if a single producer is all that feeds the stream.
  [[nodiscard]] bool has_one_feeder() const { return open_.size() == 1 && early_.empty() && routes_.empty(); }
  /// True if the stream was ready to end when the gateway last stopped, and nothing has changed it since.
  [[nodiscard]] bool was_complete() const { return as_recovered_ && all_feeders_ended() && !has_losses(); }
  /// A producer was open when the gateway last ran, so `was_complete` must be false.
  void note_recovered_producer() { as_recovered_ = false; }
  /// Ends the stream without waiting for clients to reconnect after a restart. Call it if `was_complete` and
  /// an unknown producer arrives, which must not join a stream that had already finished.
  void end_now();
  /// Some producer has ended the stream, but the stream is still open.
  [[nodiscard]] bool is_ending() const { return ended_producers_ > 0; }
  /// The stream is ending, but needs a producer that has not attached yet.
  [[nodiscard]] bool lacks_producers() const {
    return is_ending() && (uncovered_losses_ > 0 || ended_producers_ + open_.size() < min_producers_);
  }
  /// Every route and producer has ended the stream. It stays open only while it waits for a dead producer's
  /// replacement, for clients to reconnect after a restart, or for `awaited_input`.
  [[nodiscard]] bool all_feeders_ended() const {
    return ended_routes_.size() == routes_.size() && open_.empty() && ended_producers_ >= min_producers_ &&
           ended_producers_ + ended_routes_.size() > 0;
  }
  /// A producer has died, and neither a replacement nor another worker covers for it.
  [[nodiscard]] bool lacks_messages() const { return uncovered_losses_ > 0; }
  [[nodiscard]] bool has_losses() const { return uncovered_losses_ + covered_losses_ > 0; }
  [[nodiscard]] Seconds replacement_timeout() const { return replacement_timeout_; }
  /// Says why the stream cannot end, once a feeder has ended it or died. Empty otherwise.
  [[nodiscard]] std::string wait_reason() const;

  /// Called periodically, because some of the waits that `all_feeders_ended` lists end with no other call.
  void tick() {
    if (ended_producers_ > 0 || !ended_routes_.empty()) end_if_complete();
  }
  /// Removes the stored state, when the queue is removed from the configuration.
  void erase();
  void save(Checkpoint& checkpoint) override;

  /// Set by the queue. Returns the name of an input queue that has work left, and none of whose workers has
  /// ended this stream, or an empty string. A worker may have no producer open yet, so `open_` cannot tell.
  std::function<std::string()> awaited_input = [] { return std::string(); };

 private:
  void end_if_complete();
  void note_change() {
    if (is_stored_) mark_changed();
  }

  GatewayContext& context_;
  std::string key_;
  std::string title_;
  OnEnd on_end_;
  bool is_stored_ = true;
  std::size_t min_producers_ = 1;
  Seconds replacement_timeout_{0};

  std::set<std::string> routes_;
  std::set<std::string> ended_routes_;
  std::set<std::uint64_t> open_;
  std::set<std::uint64_t> early_;
  std::set<std::uint64_t> ended_processes_;
  std::set<std::string> ended_inputs_;
  std::size_t ended_producers_ = 0;
  /// The dead producers that have not been replaced. See `count_loss` for the two kinds.
  std::size_t uncovered_losses_ = 0;
  std::size_t covered_losses_ = 0;
  Clock::time_point last_loss_ = Clock::now();
  /// Some feeder has ended the stream as incomplete, so the final marker will say so too.
  bool incomplete_ = false;
  /// No producer was open at the last stop, and none has ended the stream since the start.
  bool as_recovered_ = true;
};

}  // namespace troupe::gateway
