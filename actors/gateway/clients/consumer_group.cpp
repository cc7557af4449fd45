#include "actors/gateway/clients/consumer_group.hpp"

#include <nlohmann/json.hpp>

#include "actors/gateway/clients/consumer.hpp"

namespace troupe::gateway {

ConsumerGroup::ConsumerGroup(GatewayContext& context, Workers& workers, Queue& queue)
    : Persistent(context.changes), context_(context), workers_(workers), queue_(queue), store_(*queue.store) {
  if (const nlohmann::json value = changes_.value(end_key()); !value.is_null())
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
    return store_.finish(entry, Disposition::dropped);
  }
  ++store_.counts.dead_lettered;
  store_.count_failure(entry, Disposition::dead_lettered);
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
  if (FlushTracker* const tally = FlushTracker::of(view)) tally->withdraw_dead_letter(view);
  return true;
}

bool ConsumerGroup::acknowledge_late(const Entry& view) {
  if (withdraw_dead_letter(view)) return true;
  if (!store_.withdraw(view))
    return std::ranges::any_of(consumers_, [&](Consumer* consumer) { return consumer->settle(view.serial); });
  store_.pause();
  return true;
}

bool ConsumerGroup::choose(const Entry& entry, Destination* same, RouteSelection& selection) {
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
  store_.finish(entry, Disposition::acknowledged);
}

BlockedBy ConsumerGroup::blame(const Destination* awaited, const std::string& /*route*/) const {
  if (dead_letter_queue_ != nullptr && awaited == dead_letter_queue_->destination.get())
    return awaited->outlet()->blame();
  if (consumers_.empty()) return store_.blame();
  if (store_.end_is_next() && store_.unacknowledged == 0) {
    if (const Queue* const output = workers_.unfinished_output(queue_))
      return {nullptr, output->destination->stream->awaits()};
    if (const Consumer* const consumer = delays_end()) return consumer->blame();
  }
  BlockedBy blame = (*std::ranges::max_element(consumers_, {}, &Consumer::load))->blame();
  if (consumers_.size() > 1)
    blame.text += ", the most of its " + std::to_string(consumers_.size()) + " consumers";
  return blame;
}

}  // namespace troupe::gateway
