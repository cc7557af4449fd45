#include "actors/gateway/consumer_group.hpp"

#include <nlohmann/json.hpp>

#include "actors/gateway/consumer.hpp"

namespace troupe::gateway {
namespace {

std::string passed_on_key(const Queue& queue) { return "queue-end/" + queue.name; }

}  // namespace

ConsumerGroup::ConsumerGroup(Context& context, Workers& workers, Queue& queue)
    : Persistent(context.changes), context_(context), workers_(workers), queue_(queue), store_(*queue.store) {
  if (const nlohmann::json value = changes_.value(passed_on_key(queue_)); !value.is_null())
    passed_on_ = value.at("serial");
}

void ConsumerGroup::add(Consumer& consumer) {
  if (end_was_taken()) parts_[&consumer] = Part::came_late;
  consumers_.push_back(&consumer);
  members.push_back(consumer.destination());
  store_.publish();
}

// A worker that died before it passed the end on leaves that end to its replacement.
void ConsumerGroup::remove(Consumer& consumer, bool closed) {
  if (const auto part = parts_.extract(&consumer);
      part && part.mapped() == Part::taken &&
      (closed || !workers_.owes_end(consumer.request().process, queue_)))
    note_end_passed_on();
  last_departure_ = Clock::now();
  std::erase(consumers_, &consumer);
  std::erase(members, consumer.destination());
  note_progress();
}

bool ConsumerGroup::has_idle() const { return std::ranges::any_of(consumers_, &Consumer::idle); }

void ConsumerGroup::recall() { std::ranges::for_each(consumers_, &Consumer::recall); }

void ConsumerGroup::note_progress() {
  store_.publish();
  if (!waiting_source.expired()) wake(std::exchange(waiting_source, {}));
}

void ConsumerGroup::tick() {
  if (!timed_out_.empty() && std::ranges::none_of(consumers_, &Consumer::overdue)) timed_out_.clear();
  if (consumers_.size() > 1 && has_idle()) recall();
  if (store_.end_is_next() || (store_.size() == 0 && store_.ends() > 0) || !waiting_source.expired() ||
      (store_.size() > 0 && store_.live()))
    note_progress();
}

// A batch that fails does not show which message was at fault, so none of them is given up for it.
void ConsumerGroup::retry(Entry entry, DeadLetter::Reason reason, bool in_batch) {
  if (entry.deliveries < UINT8_MAX) ++entry.deliveries;
  const int limit = store_.config.max_deliveries;
  if (!in_batch && limit > 0 && entry.deliveries >= limit) return dead_letter(std::move(entry), reason);
  ++store_.counts.redelivered;
  store_.put_back(std::move(entry));
}

void ConsumerGroup::reject(Entry entry) {
  if (entry.deliveries < UINT8_MAX) ++entry.deliveries;
  dead_letter(std::move(entry), DeadLetter::Reason::rejected);
}

void ConsumerGroup::dead_letter(Entry entry, DeadLetter::Reason reason) {
  workers_.skip(queue_, context_.no_result(entry.descriptor().transaction));
  if (dead_letter_queue_ == nullptr) {
    ++store_.counts.dropped;
    return store_.finish(entry, Fate::dropped);
  }
  ++store_.counts.dead_lettered;
  store_.count_failure(entry, Fate::dead_lettered);
  store_.note_change();
  entry.settle();
  entry.source = context_.queue_names.id_of(queue_.name);
  entry.reason = static_cast<std::uint8_t>(reason);
  entry.attempts = entry.deliveries;
  entry.flags = 0;
  if (reason == DeadLetter::Reason::timed_out)
    timed_out_[entry.serial] = dead_letter_queue_->store->next_serial();
  dead_letter_queue_->destination->push(std::move(entry));
  if (dead_letter_queue_->store->overfull()) overfilled_dead_letters_ = true;
}

bool ConsumerGroup::withdraw_dead_letter(const Entry& view) {
  const auto serial = timed_out_.extract(view.serial);
  if (!serial || dead_letter_queue_ == nullptr) return false;
  Entry letter = view.view();
  letter.serial = serial.mapped();
  letter.source = context_.queue_names.id_of(queue_.name);
  if (!dead_letter_queue_->store->withdraw(letter)) return false;
  dead_letter_queue_->store->pause();
  if (Tally* const tally = Tally::of(view)) tally->withdraw_dead_letter(view);
  return true;
}

bool ConsumerGroup::acknowledge_late(const Entry& view) {
  if (withdraw_dead_letter(view)) return true;
  if (!store_.withdraw(view))
    return std::ranges::any_of(consumers_, [&](Consumer* consumer) { return consumer->settle(view.serial); });
  store_.pause();
  return true;
}

bool ConsumerGroup::choose(const Entry& entry, Destination* same, Selection& selection) {
  if (!changes_.synced(sync_after_passing_)) return false;
  overfilled_dead_letters_ = overfilled_dead_letters_ && dead_letter_queue_ != nullptr &&
                             !dead_letter_queue_->store->config.overwrite &&
                             dead_letter_queue_->store->overfull();
  if (overfilled_dead_letters_) {
    selection.awaited.push_back(dead_letter_queue_->destination.get());
    return false;
  }
  return has_member(same) && same->in_service() ? want(*same, entry, selection)
                                                : want_least_loaded(entry, selection);
}

// By the time that a worker asks for a message, it has opened the producer for its results.
bool ConsumerGroup::ready_to_absorb() const { return std::ranges::any_of(consumers_, &Consumer::started); }

void ConsumerGroup::absorb(Entry entry) {
  workers_.skip(queue_, entry);
  changes_.note_effect(entry);
  store_.finish(entry, Fate::acknowledged);
}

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
  if (passed_on_ && store_.stores())
    changes_.set_value(passed_on_key(queue_), {{"serial", *passed_on_}}, false);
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
    // Otherwise a restart could deliver the last messages again after their end.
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
  // Otherwise a restart could take back a worker's end after another has sent results of the next stream.
  return !results_ended_ || has_synced(sync_after_end_) ? End::passes : End::stays;
}

std::span<const ActorRef<Destination>> ConsumerGroup::take_end() {
  parts_.clear();
  results_ended_ = false;
  sync_before_end_ = sync_after_end_ = sync_after_passing_ = 0;
  has_synced(sync_after_passing_);
  if (std::exchange(passed_on_, std::nullopt)) changes_.erase_value(passed_on_key(queue_));
  workers_.renew_outputs(queue_);
  return {};
}

Blame ConsumerGroup::blame(const Destination* awaited, const std::string& /*route*/) const {
  if (dead_letter_queue_ != nullptr && awaited == dead_letter_queue_->destination.get())
    return awaited->outlet()->blame();
  if (consumers_.empty()) return store_.blame();
  if (store_.end_is_next() && store_.unacknowledged == 0) {
    if (const Queue* const output = workers_.unfinished_output(queue_))
      return {nullptr, output->destination->stream->awaits()};
    if (const Consumer* const consumer = delays_end()) return consumer->blame();
  }
  Blame blame = (*std::ranges::max_element(consumers_, {}, &Consumer::load))->blame();
  if (consumers_.size() > 1)
    blame.text += ", the most of its " + std::to_string(consumers_.size()) + " consumers";
  return blame;
}

}  // namespace troupe::gateway
