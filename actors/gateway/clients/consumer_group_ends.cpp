// The part of ConsumerGroup that decides which consumers get the end of a stream, and when the next stream
// may begin.
#include <nlohmann/json.hpp>

#include "actors/gateway/clients/consumer.hpp"

namespace troupe::gateway {

std::string ConsumerGroup::end_key() const { return "queue-end/" + queue_.name; }

void ConsumerGroup::note_end_taken(const Consumer& consumer) {
  if (const auto progress = end_progress_.find(&consumer);
      progress != end_progress_.end() && progress->second == EndProgress::sent)
    progress->second = EndProgress::taken;
}

// From here on, a worker that has not been sent the end needs it only if the output's stream waits for that
// worker.
void ConsumerGroup::note_only_output_ended(std::uint64_t process) {
  const auto answers_earlier_end = [&](const Consumer* consumer) {
    const auto progress = end_progress_.find(consumer);
    return consumer->request().process == process && consumer->end() != Consumer::End::passed &&
           (progress == end_progress_.end() || progress->second == EndProgress::joined_late);
  };
  if (std::ranges::any_of(consumers_, answers_earlier_end)) return;
  note_end_forwarded();
  for (const Consumer* consumer : consumers_) end_progress_.try_emplace(consumer, EndProgress::joined_late);
}

void ConsumerGroup::note_end_forwarded() {
  forwarded_end_ = store_.first_serial();
  if (forwarded_end_ && store_.is_stored())
    changes_.set_value(end_key(), {{"serial", *forwarded_end_}}, false);
}

void ConsumerGroup::forget_end(const Consumer& consumer) {
  if (const auto progress = end_progress_.find(&consumer);
      progress != end_progress_.end() && progress->second != EndProgress::joined_late)
    end_progress_.erase(progress);
}

bool ConsumerGroup::end_was_taken() const {
  return (forwarded_end_ && forwarded_end_ == store_.first_serial()) ||
         std::ranges::any_of(end_progress_,
                             [](const auto& progress) { return progress.second == EndProgress::taken; });
}

// A consumer that joined late waits for the next stream, unless it is a worker whose output cannot end
// without it.
bool ConsumerGroup::needs_end(const Consumer& consumer) const {
  const auto progress = end_progress_.find(&consumer);
  if (progress == end_progress_.end()) return true;
  return progress->second == EndProgress::joined_late &&
         (!end_was_taken() || workers_.delays_end(consumer.request().process, queue_));
}

// The next stream must not reach one worker while another has yet to end its output for this stream.
const Consumer* ConsumerGroup::end_blocker() const {
  const auto found = std::ranges::find_if(consumers_, [&](const Consumer* consumer) {
    const bool had_it =
        end_progress_.contains(consumer) && end_progress_.at(consumer) != EndProgress::joined_late;
    if (consumer->end() == Consumer::End::passed)
      return !had_it && !consumer->overdue() && needs_end(*consumer);
    return workers_.owes_end(consumer->request().process, queue_);
  });
  return found == consumers_.end() ? nullptr : *found;
}

// A worker that has not called `receive` may not have opened its producer yet. If it got the end now, and the
// other workers ended the output before it opened one, it would end the output a second time.
bool ConsumerGroup::defer_end_for_unstarted(const Consumer& consumer) {
  if (!workers_.has_outputs(queue_)) return !end_was_taken();
  end_progress_.try_emplace(&consumer, EndProgress::joined_late);
  return true;
}

// True if this member of a dynamic group has had no worker for too long. The other members have handled its
// messages, and the merge of the results must not wait for its worker's end.
bool ConsumerGroup::is_abandoned() const {
  return consumers_.empty() && queue_.in_dynamic_group && !end_was_taken() && workers_.has_outputs(queue_) &&
         Clock::now() - last_departure_ >= store_.config.replacement_timeout;
}

bool ConsumerGroup::request_or_check_sync(std::uint64_t& sync) {
  if (!store_.is_stored()) return true;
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

// Consumers get the end once no message is unacknowledged. A consumer that holds all the unacknowledged
// messages gets it when it calls `receive`, because it may mean to acknowledge them after the end.
Router::End ConsumerGroup::check_end(const std::weak_ptr<Source>& /*source*/) {
  if (context_.awaits_clients) return End::stays;
  if (is_abandoned()) {
    workers_.end_for_absent_workers(queue_, store_.front()->has(MessageDescriptor::incomplete));
    return End::passes;
  }
  for (Consumer* consumer : consumers_) {
    if (!consumer->started() && defer_end_for_unstarted(*consumer)) continue;
    if (consumer->end() != Consumer::End::passed || consumer->overdue() || !needs_end(*consumer) ||
        store_.unacknowledged > (consumer->is_receiving() ? consumer->unanswered() : 0))
      continue;
    // The end waits for a sync, or a restart could deliver the last messages again after their end. On a full
    // disk a sync of the acknowledgements alone is enough; otherwise the end would keep its own log segment
    // from being deleted.
    const Entry& end = *store_.front();
    if (!request_or_check_sync(sync_before_end_) &&
        !(store_.in_log(end) && changes_.acknowledgements_synced(sync_before_end_)))
      return End::stays;
    end_progress_[consumer] = EndProgress::sent;
    consumer->send_end(store_.end_id(end), end.has(MessageDescriptor::incomplete));
  }
  if (store_.unacknowledged > 0 || !end_was_taken() || end_blocker() != nullptr ||
      workers_.unfinished_output(queue_) != nullptr) {
    sync_after_end_ = 0;
    return store_.size() > 0 ? End::refused : End::stays;
  }
  // The end leaves only after a sync. Otherwise a restart could undo one worker's end after another worker
  // has sent results of the next stream.
  return !output_ended_ || request_or_check_sync(sync_after_end_) ? End::passes : End::stays;
}

std::span<const ActorRef<Destination>> ConsumerGroup::commit_end() {
  end_progress_.clear();
  output_ended_ = false;
  sync_before_end_ = sync_after_end_ = sync_after_passing_ = 0;
  request_or_check_sync(sync_after_passing_);
  if (std::exchange(forwarded_end_, std::nullopt)) changes_.erase_value(end_key());
  workers_.renew_outputs(queue_);
  return {};
}

}  // namespace troupe::gateway
