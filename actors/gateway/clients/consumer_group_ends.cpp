// Which of a queue's consumers get the end of a stream, and when the next stream may begin.
#include <nlohmann/json.hpp>

#include "actors/gateway/clients/consumer.hpp"

namespace troupe::gateway {

std::string ConsumerGroup::end_key() const { return "queue-end/" + queue_.name; }

void ConsumerGroup::note_end_taken(const Consumer& consumer) {
  if (const auto part = parts_.find(&consumer); part != parts_.end() && part->second == Part::sent)
    part->second = Part::taken;
}

// Workers that have not been sent the end now need it only if their results' stream waits for them.
void ConsumerGroup::note_results_ended(std::uint64_t process) {
  const auto answers_earlier_end = [&](const Consumer* consumer) {
    const auto part = parts_.find(consumer);
    return consumer->request().process == process && consumer->end() != Consumer::End::passed &&
           (part == parts_.end() || part->second == Part::came_late);
  };
  if (std::ranges::any_of(consumers_, answers_earlier_end)) return;
  note_end_passed_on();
  for (const Consumer* consumer : consumers_) parts_.try_emplace(consumer, Part::came_late);
}

void ConsumerGroup::note_end_passed_on() {
  passed_on_ = store_.first_serial();
  if (passed_on_ && store_.stores()) changes_.set_value(end_key(), {{"serial", *passed_on_}}, false);
}

void ConsumerGroup::forget_end(const Consumer& consumer) {
  if (const auto part = parts_.find(&consumer); part != parts_.end() && part->second != Part::came_late)
    parts_.erase(part);
}

bool ConsumerGroup::end_was_taken() const {
  return (passed_on_ && passed_on_ == store_.first_serial()) ||
         std::ranges::any_of(parts_, [](const auto& part) { return part.second == Part::taken; });
}

// One that came late waits for the next stream, unless it is a worker whose output cannot end without it.
bool ConsumerGroup::is_due_end(const Consumer& consumer) const {
  const auto part = parts_.find(&consumer);
  if (part == parts_.end()) return true;
  return part->second == Part::came_late &&
         (!end_was_taken() || workers_.holds_up_end(consumer.request().process, queue_));
}

// The next stream must not reach one worker while another still has to end its results of this one.
const Consumer* ConsumerGroup::delays_end() const {
  const auto found = std::ranges::find_if(consumers_, [&](const Consumer* consumer) {
    const bool had_it = parts_.contains(consumer) && parts_.at(consumer) != Part::came_late;
    if (consumer->end() == Consumer::End::passed)
      return !had_it && !consumer->overdue() && is_due_end(*consumer);
    return workers_.owes_end(consumer->request().process, queue_);
  });
  return found == consumers_.end() ? nullptr : *found;
}

// A worker that has not asked yet may have no producer yet. If the others ended their results before it had
// one, it would pass the same end on a second time.
bool ConsumerGroup::may_be_late_worker(const Consumer& consumer) {
  if (!workers_.has_outputs(queue_)) return !end_was_taken();
  parts_.try_emplace(&consumer, Part::came_late);
  return true;
}

// The other members of its dynamic group have done this queue's jobs, and the merge must not wait for its
// worker.
bool ConsumerGroup::is_abandoned() const {
  return consumers_.empty() && queue_.in_dynamic_group && !end_was_taken() && workers_.has_outputs(queue_) &&
         Clock::now() - last_departure_ >= store_.config.replacement_timeout;
}

bool ConsumerGroup::has_synced(std::uint64_t& sync) {
  if (!store_.stores()) return true;
  if (sync == 0) {
    sync = changes_.request_sync();
    mark_changed();
  }
  return changes_.synced(sync);
}

void ConsumerGroup::on_synced() {
  if (!changes_.synced(std::max({sync_before_end_, sync_after_end_, sync_after_passing_}))) mark_changed();
  store_.publish();
}

// A consumer gets the end when nobody holds a message. One that holds the only messages gets it when it asks,
// so that it may acknowledge them afterwards.
Router::End ConsumerGroup::meet_end(const std::weak_ptr<Source>& /*source*/) {
  if (context_.awaits_clients) return End::stays;
  if (is_abandoned()) {
    workers_.end_for_absent_workers(queue_, store_.front()->has(MessageDescriptor::incomplete));
    return End::passes;
  }
  for (Consumer* consumer : consumers_) {
    if (!consumer->started() && may_be_late_worker(*consumer)) continue;
    if (consumer->end() != Consumer::End::passed || consumer->overdue() || !is_due_end(*consumer) ||
        store_.unacknowledged > (consumer->asks() ? consumer->unanswered() : 0))
      continue;
    // The end waits for a sync, or a restart could deliver the last messages again after their end.
    // On a full disk the acknowledgements must do, or the end would keep its own segment from being deleted.
    const Entry& end = *store_.front();
    if (!has_synced(sync_before_end_) &&
        !(store_.in_log(end) && changes_.acknowledgements_synced(sync_before_end_)))
      return End::stays;
    parts_[consumer] = Part::sent;
    consumer->send_end(store_.identify(end), end.has(MessageDescriptor::incomplete));
  }
  if (store_.unacknowledged > 0 || !end_was_taken() || delays_end() != nullptr ||
      workers_.unfinished_output(queue_) != nullptr) {
    sync_after_end_ = 0;
    return store_.size() > 0 ? End::refused : End::stays;
  }
  // The end leaves after a sync, or a restart could take back one worker's end after another worker has sent
  // results of the next stream.
  return !results_ended_ || has_synced(sync_after_end_) ? End::passes : End::stays;
}

std::span<const ActorRef<Destination>> ConsumerGroup::take_end() {
  parts_.clear();
  results_ended_ = false;
  sync_before_end_ = sync_after_end_ = sync_after_passing_ = 0;
  has_synced(sync_after_passing_);
  if (std::exchange(passed_on_, std::nullopt)) changes_.erase_value(end_key());
  workers_.renew_outputs(queue_);
  return {};
}

}  // namespace troupe::gateway
