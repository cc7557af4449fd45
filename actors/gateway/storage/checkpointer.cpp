#include "actors/gateway/storage/checkpointer.hpp"

namespace troupe::gateway {
namespace {

// The time between checkpoints shrinks as traffic grows, because a producer keeps a record of each message
// until a checkpoint covers it.
constexpr Seconds min_interval{0.001};
constexpr Seconds peer_interval{0.005};
constexpr Seconds backlog_interval{0.01};
constexpr Seconds max_interval{0.1};
constexpr std::uint64_t busy_arrivals = 32'768;

// How long a snapshot waits for consumers. Together with the intervals above, these keep the guarantee that a
// message is synced within a second.
constexpr Seconds wait_if_outdated_for_peer{0.02};
constexpr Seconds wait_if_stalled{0.05};
constexpr Seconds wait_if_outdated{0.1};
constexpr Seconds max_wait{0.4};
constexpr Seconds sync_delay{0.3};

constexpr Seconds retry_interval{0.25};

}  // namespace

bool Checkpointer::is_quiescent() const {
  if (context_.stopped || machine_.state() == State::writing) return true;
  return machine_.state() == State::idle && !changes_.has_changes() && !unsynced_since_ &&
         changes_.synced(changes_.sync_wanted_);
}

bool Checkpointer::has_elapsed(Clock::time_point start, Seconds wait) {
  const Clock::time_point due = start + std::chrono::ceil<Clock::duration>(wait);
  if (now_ < due) next_poll_ = std::min(next_poll_, due);
  return now_ >= due;
}

bool Checkpointer::snapshot_is_due() {
  if (unsynced_since_ && has_elapsed(*unsynced_since_, sync_delay)) return true;
  if (!changes_.has_changes()) return false;
  if (changes_.pool_is_full) return true;
  if (changes_.backlog_grows) return false;
  const bool busy = changes_.arrivals_ >= busy_arrivals;
  return has_elapsed(started_, busy ? min_interval : changes_.peer_waits ? peer_interval : max_interval);
}

bool Checkpointer::must_store() {
  if (!changes_.synced(changes_.sync_wanted_)) return true;
  if (changes_.backlog_grows &&
      (changes_.pool_is_full || changes_.disk_is_behind() || has_elapsed(started_, backlog_interval)))
    return true;
  if (machine_.state() != State::holding) return false;
  if (changes_.snapshot_outdated_) {
    return changes_.pool_is_full ||
           has_elapsed(started_, checkpoint_.commit.sync ? wait_if_outdated_for_peer : wait_if_outdated);
  }
  return has_elapsed(last_progress_, wait_if_stalled) || has_elapsed(started_, max_wait);
}

bool Checkpointer::holds(fsm::Checkpointer::Guard guard) {
  using enum fsm::Checkpointer::Guard;
  switch (guard) {
    case must_store: return this->must_store();
    case snapshot_due: return snapshot_is_due();
    case consumed: return changes_.before_snapshot_ == 0 && !changes_.snapshot_outdated_;
    case outdated: return changes_.before_snapshot_ == 0 && has_elapsed(last_snapshot_, min_interval);
    case retry_due: return has_elapsed(started_, retry_interval);
    case always: break;
  }
  return true;
}

void Checkpointer::handle(const PollCheckpoint& /*message*/) {
  if (is_quiescent()) return;
  now_ = Clock::now();
  next_poll_ = Clock::time_point::max();
  if (!changed_since_ && changes_.has_changes()) changed_since_ = now_;
  if (std::exchange(unsaved_left_, changes_.before_snapshot_) != unsaved_left_) last_progress_ = now_;
  for (Action action = Action::snapshot; action == Action::snapshot;) {
    const bool was_holding = machine_.state() == State::holding;
    action = machine_.fire(Event::poll, *this);
    if (action == Action::snapshot && !was_holding) started_ = now_;
    if (action == Action::snapshot || action == Action::store) save(action == Action::store);
    if (action == Action::write || action == Action::store) write();
  }
  changes_.pool_is_full = false;
  if (next_poll_ >= alarm_) return;
  alarm_ = next_poll_;
  CafRuntime::send_later(*this, Loop::bind_message(*this, Alarm{}), alarm_ - now_);
}

// Waking the loop is enough, since each of its turns polls.
void Checkpointer::handle(const Alarm& /*message*/) {
  if (Clock::now() >= alarm_) alarm_ = Clock::time_point::max();
}

void Checkpointer::save(bool with_messages) {
  prepare_();
  checkpoint_.with_messages = with_messages;
  changes_.save(checkpoint_);
  // The sync delay runs from the change and not from its commit, because snapshots may be held for long.
  if (!unsynced_since_) unsynced_since_ = changed_since_.value_or(now_);
  changed_since_.reset();
  checkpoint_.commit.sync =
      std::exchange(changes_.peer_waits, false) || checkpoint_.commit.sync || with_messages;
  if (with_messages) {
    changes_.backlog_grows = false;
    started_ = now_;
  }
  last_snapshot_ = last_progress_ = now_;
  unsaved_left_ = changes_.before_snapshot_;
}

// On a full disk, the new records may fit only after acknowledged ones are deleted. So the acknowledgements
// are committed first on their own, unless one of them may depend on a new record.
void Checkpointer::write_acknowledgements() {
  if (changes_.disk_error.empty() || std::ranges::any_of(checkpoint_.views, &Entry::may_replace_logged))
    return;
  storage::Commit commit;
  commit.sync = true;
  for (const auto& [name, update] : checkpoint_.commit.queues) {
    storage::SerialSet& live = commit.queues[name].live;
    if (const auto ends = checkpoint_.moved_ends.find(name); ends != checkpoint_.moved_ends.end())
      live = ends->second;
    const std::uint64_t first_new =
        update.records.empty() ? UINT64_MAX : update.records.front().header.serial;
    update.live.for_each_range(
        [&](std::uint64_t first, std::uint64_t end) { live.insert(first, std::min(end, first_new)); });
  }
  // Merge positions go along, or after a restart a merge would wait for messages that this commit deletes.
  for (const auto& [key, text] : checkpoint_.commit.values) {
    if (key.starts_with("group-merge/")) commit.values[key] = text;
  }
  context_.disk->post(
      [&folder = *context_.folder, commit = std::move(commit)] { folder.commit(commit); },
      [&changes = changes_, number = changes_.checkpoints_](const std::exception_ptr& thrown) {
        if (!thrown) changes.last_acknowledged_ = number;
      });
}

void Checkpointer::write() {
  if (unsynced_since_ && now_ - *unsynced_since_ >= sync_delay) checkpoint_.commit.sync = true;
  write_acknowledgements();
  context_.disk->post([&folder = *context_.folder, &commit = checkpoint_.commit] { folder.commit(commit); },
                      [this](const std::exception_ptr& thrown) {
                        write_error_ = thrown;
                        context_.loop.tell(*this, CheckpointWritten{});
                      });
}

void Checkpointer::handle(const CheckpointWritten& /*message*/) {
  if (!context_.stopped) end_write();
}

void Checkpointer::end_write() {
  if (machine_.fire(write_error_ ? Event::failed : Event::written, *this) == Action::notify_parts) {
    notify_parts();
  } else {
    back_off(as_error(write_error_));
  }
}

void Checkpointer::notify_parts() {
  std::ranges::for_each(checkpoint_.views, &Entry::mark_logged);
  const bool synced = std::exchange(checkpoint_, {}).commit.sync;
  if (synced) unsynced_since_.reset();
  if (!std::exchange(changes_.disk_error, {}).empty())
    log(LogLevel::warn, "gateway \"" + context_.gateway + "\" can store its queues again");
  changes_.notify_parts(synced);
}

void Checkpointer::back_off(const Error& cause) {
  const std::string text =
      "gateway \"" + context_.gateway + "\" cannot store its queues, so producers wait: " + cause.what();
  if (std::exchange(changes_.disk_error, text).empty()) log(LogLevel::warn, text);
  for (auto& [name, update] : checkpoint_.commit.queues) update.records = {};
  checkpoint_.views = std::vector<Entry>();
  started_ = Clock::now();
}

std::optional<Error> Checkpointer::finish() {
  std::optional<Error> failure;
  context_.disk->wait();
  // CheckpointWritten may still be in the mailbox.
  if (machine_.state() == State::writing) end_write();
  save(true);
  changes_.erase_values_if_none_essential();
  changes_.save_values(checkpoint_);
  write_acknowledgements();
  context_.disk->post(
      [&folder = *context_.folder, &commit = checkpoint_.commit] {
        folder.commit(commit);
        folder.close();
      },
      [&](const std::exception_ptr& thrown) {
        if (thrown) failure = as_error(thrown);
      });
  context_.disk->wait();
  if (!failure) notify_parts();
  checkpoint_ = {};
  return failure;
}

}  // namespace troupe::gateway
