#include "api/gateway/producer_end.hpp"

#include <fmt/core.h>

#include <cstring>

#include "api/gateway/producer_tasks.hpp"

namespace troupe::detail {
namespace {

constexpr std::uint64_t cached_lines = (3U << 20) / gateway::line_bytes;
constexpr std::size_t min_paced_bytes = 16U << 10;
constexpr Seconds max_pacing_wait{50e-6};
/// In bytes a second.
constexpr double min_paced_rate = 4e9;
constexpr int max_pacing_backoff = 1023;

}  // namespace

ProducerEnd::ProducerEnd(const std::string& name, const gateway::Request& request)
    : ClientEnd(name, request),
      rings_(std::in_place, connection_->own.memory.get(), connection_->theirs.memory.get()),
      blocks_(request.pool_bytes) {}

TaskPtr ProducerEnd::loan(const Self& self, std::size_t bytes, std::size_t header_bytes, Seconds timeout) {
  std::unique_lock lock(self->mutex_);
  const MessageDescriptor shape = self->checked_shape(bytes, header_bytes);
  if (self->lines_in_use_ > cached_lines && bytes >= min_paced_bytes) self->throttle(lock, bytes);
  if (!self->blocks_.has_free_block(shape.extent())) self->poll();
  if (self->failure_) return make_failed(nullptr, std::make_exception_ptr(*self->failure_));
  if (const auto block = self->loans_.empty() ? self->blocks_.allocate(shape.extent()) : gateway::Block()) {
    auto task = make_task<ReadyLoan>();
    self->lend(task->loan, self, block, shape);
    return task;
  }
  auto call = make_task<PendingLoan>(self, timeout, shape);
  self->loans_.push_back(call.get());
  self->poll();
  return call;
}

// A producer that runs far ahead of a quick consumer pushes its messages out of the cache, which slows both.
// So it waits a moment for one to be freed. If none is, the consumer is slow or absent, and it stops trying
// for a while.
void ProducerEnd::throttle(std::unique_lock<SpinLock>& lock, std::size_t bytes) {
  if (unpaced_loans_ > 0) {
    --unpaced_loans_;
    return;
  }
  const std::uint64_t lines = lines_in_use_;
  const Clock::time_point deadline =
      deadline_after(max_pacing_wait + Seconds(static_cast<double>(bytes) / min_paced_rate));
  for (poll(); lines_in_use_ >= lines && !failure_; poll()) {
    if (Clock::now() >= deadline) {
      unpaced_loans_ = pacing_backoff_ = std::min(2 * pacing_backoff_ + 1, max_pacing_backoff);
      return;
    }
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
  pacing_backoff_ /= 2;
}

TaskPtr ProducerEnd::refuse_send() {
  if (ended_) throw Error(ErrorCode::invalid_argument, "this producer has ended its stream");
  if (failure_) return make_failed(nullptr, std::make_exception_ptr(*failure_));
  if (closed_)
    return make_failed(nullptr, std::make_exception_ptr(Error(ErrorCode::closed, "the producer is closed")));
  return barred_ ? make_failed(nullptr, std::make_exception_ptr(stopping())) : nullptr;
}

TaskPtr ProducerEnd::send(const Self& self, Loan& loan, const SendOptions& options) {
  if (loan.owner_ != self)
    throw Error(ErrorCode::invalid_argument, "send: the loan is empty, or is another producer's");
  Self owner;  // it is dropped after the lock
  const std::scoped_lock lock(self->mutex_);
  if (TaskPtr refusal = self->refuse_send()) return refusal;
  owner = std::move(loan.owner_);
  MessageSlot& handle = self->tickets_[loan.ticket_];
  const MessageDescriptor descriptor{.transaction = options.transaction,
                                     .line = handle.block.first,
                                     .bytes = static_cast<std::uint32_t>(loan.payload_.size()),
                                     .label = options.label,
                                     .pool = self->generation_.number,
                                     .handle = loan.ticket_,
                                     .header_bytes = static_cast<std::uint16_t>(loan.header_.size())};
  if (!self->old_pools_.empty() && self->old_pools_.contains(loan.ticket_)) [[unlikely]] {
    std::memcpy(self->place_of(handle.block), loan.header_.data(), descriptor.extent());
    self->old_pools_.erase(loan.ticket_);
  }
  loan.header_ = loan.payload_ = {};
  handle.on_loan = false;
  handle.in_use = true;
  self->lines_in_use_ += handle.block.count;
  handle.kept_as = self->posted_ + 1;
  ++self->generation_.messages;
  self->post(descriptor);
  if (options.end_of_stream) self->post({.flags = MessageDescriptor::ends_stream});
  return await_admission(self);
}

TaskPtr ProducerEnd::send_marker(const Self& self, const MessageDescriptor& marker) {
  const std::scoped_lock lock(self->mutex_);
  if (TaskPtr refusal = self->refuse_send()) return refusal;
  self->post(marker);
  return await_admission(self);
}

void ProducerEnd::post(const MessageDescriptor& descriptor) {
  if (written() == posted_++ && connected_ && rings_->can_write()) rings_->write(descriptor);
  retained_.push_back(descriptor);
  ended_ = (descriptor.flags & MessageDescriptor::ends_stream) != 0;
}

TaskPtr ProducerEnd::await_admission(const Self& self) {
  self->ended_ ? self->want_sync() : self->ring();
  if (self->is_sent(self->posted_)) return make_task<FinishedTask>();
  auto call = make_task<PendingSend>(self, self->posted_);
  call->wait_when_dropped = true;
  self->sends_.push_back(call.get());
  if (self->has_backlog()) self->arm_and_poll();
  return call;
}

TaskPtr ProducerEnd::flush(const Self& self, Seconds timeout) {
  const std::scoped_lock lock(self->mutex_);
  if (Generation& current = self->generation_; current.messages > 0) {
    current.last_sequence = self->posted_;
    self->unsettled_.push_back(std::exchange(current, {current.number + 1}));
  }
  if (self->failure_ && !self->unsettled_.empty())
    return make_failed(nullptr, std::make_exception_ptr(*self->failure_));
  auto call = make_task<PendingFlush>(self, timeout, self->generation_.number - 1);
  self->flushes_.push_back(call.get());
  self->serve_flushes();
  return call;
}

TaskPtr ProducerEnd::sync(const Self& self, Seconds timeout) {
  const std::scoped_lock lock(self->mutex_);
  if (self->is_synced(self->posted_)) return make_task<FinishedTask>();
  if (self->failure_) return make_failed(nullptr, std::make_exception_ptr(*self->failure_));
  auto call = make_task<PendingSend>(self, self->posted_, timeout);
  self->syncs_.push_back(call.get());
  self->want_sync();
  return call;
}

void ProducerEnd::want_sync() {
  sync_wanted_ = posted_;
  rings_->own().synced.store(sync_wanted_, std::memory_order_release);
  ring();
}

bool ProducerEnd::has_reported_failure() {
  const std::scoped_lock lock(mutex_);
  return reported_failure_;
}

void ProducerEnd::give_back(std::uint32_t handle) {
  const std::scoped_lock lock(mutex_);
  tickets_[handle].on_loan = false;
  old_pools_.erase(handle);
  release_if_unused(handle);
  if (!loans_.empty()) poll();
}

gateway::MessageDescriptor ProducerEnd::checked_shape(std::size_t bytes, std::size_t header_bytes) const {
  const MessageDescriptor shape{.bytes = static_cast<std::uint32_t>(bytes),
                                .header_bytes = static_cast<std::uint16_t>(header_bytes)};
  const std::size_t largest = connection_->admission.largest_message;
  if (bytes <= largest && header_bytes <= most_header_bytes && blocks_.could_hold(shape.extent())) [[likely]]
    return shape;
  if (header_bytes > most_header_bytes)
    throw Error(ErrorCode::limit,
                fmt::format("a header of {} bytes is past the limit of {}", header_bytes, most_header_bytes));
  throw Error(ErrorCode::limit,
              bytes > largest ? fmt::format("a message of {} bytes is past the limit of {} for {}", bytes,
                                            largest, title_)
                              : fmt::format("a message of {} bytes is larger than the producer's pool of {}",
                                            bytes, request_.pool_bytes));
}

Error ProducerEnd::stopping() const {
  return {ErrorCode::closed, gateway_title() + " is stopping, and admits no more"};
}

void ProducerEnd::lend(Loan& loan, Self self, gateway::Block block, const MessageDescriptor& shape) {
  loan.ticket_ = tickets_.allocate();
  MessageSlot& handle = tickets_[loan.ticket_];
  handle.block = block;
  handle.on_loan = true;
  std::byte* const start = place_of(block);
  prefetch_to_write(place_of(blocks_.upcoming(block)));
  loan.owner_ = std::move(self);
  loan.header_ = {start, shape.header_bytes};
  loan.payload_ = {start + shape.header_room(), shape.bytes};
}

bool ProducerEnd::is_kept(const MessageDescriptor& descriptor, std::uint64_t sequence) {
  return descriptor.flags == 0 && tickets_[descriptor.handle].kept_as == sequence;
}

void ProducerEnd::ring() {
  rings_->publish_written();
  if (rings_->must_wake()) wake_gateway();
}

gateway::Durability ProducerEnd::durability() const {
  return static_cast<gateway::Durability>(rings_->other().durability.load(std::memory_order_relaxed));
}

// A promise holds only for what was published, and fenced by `ring`, before it was read. An end is never
// promised, so that what a program does after `end` comes after the end.
bool ProducerEnd::is_admitted(std::uint64_t sequence) {
  if (sequence <= admitted_) return true;
  if (sequence > written()) return false;
  const bool may_be_promised = connected_ && !(ended_ && sequence == posted_);
  const std::uint64_t position = sequence - first_;
  if (!(may_be_promised && position <= rings_->other().promised.load(std::memory_order_relaxed)) &&
      position > rings_->taken())
    return false;
  admitted_ = sequence;
  return true;
}

// A producer that starts after `end` has finished is in the next stream, even if the gateway restarts in
// between.
bool ProducerEnd::is_sent(std::uint64_t sequence) {
  const bool needs_sync = durability() == gateway::Durability::power || (ended_ && sequence == posted_);
  return is_admitted(sequence) && (!needs_sync || is_synced(sequence));
}

void ProducerEnd::release_through(std::uint64_t sequence) {
  for (; committed_ < sequence; ++committed_, retained_.pop_front()) {
    if (!is_kept(retained_.front(), committed_ + 1)) continue;
    tickets_[retained_.front().handle].kept_as = 0;
    release_if_unused(retained_.front().handle);
  }
}

void ProducerEnd::read_progress() {
  const gateway::RingCounters& board = rings_->other();
  synced_ = std::max(synced_, std::min(board.synced.load(std::memory_order_acquire), written()));
  release_through(std::min(board.committed.load(std::memory_order_acquire), written()));
}

void ProducerEnd::write_backlog() {
  while (written() < posted_ && rings_->can_write()) rings_->write(retained_[written() - committed_]);
}

void ProducerEnd::poll_rings() {
  const std::uint64_t reports = rings_->unread();
  for (std::uint64_t i = 0; i < reports; ++i, rings_->pop()) {
    const auto [handle, done] = rings_->front();
    if (!tickets_.ever_allocated(handle) || !std::exchange(tickets_[handle].in_use, false))
      throw Error(ErrorCode::protocol, "it reported a message that was never sent");
    lines_in_use_ -= tickets_[handle].block.count;
    if (done != 0) tickets_[handle].kept_as = 0;
    release_if_unused(handle);
  }
  if (reports > 0) rings_->publish_read();
  read_progress();
  const std::uint64_t before = written();
  if (connected_) write_backlog();
  if (closed_ && admitted_ >= posted_ && connected_) announce_close();
  // The gateway may have more reports than fitted.
  if (written() > before || reports >= gateway::ring_slots / 4) ring();

  for (; !sends_.empty() && is_sent(sends_.front()->sequence); sends_.pop_front()) finish(*sends_.front());
  for (; !syncs_.empty() && is_synced(syncs_.front()->sequence); syncs_.pop_front()) finish(*syncs_.front());
  for (; !closes_.empty() && close_is_stored(); closes_.pop_front()) finish(*closes_.front());
  if (!loans_.empty() || short_of_room_) serve_loans();
  if (!unsettled_.empty()) serve_flushes();
}

void ProducerEnd::serve_loans() {
  for (; !loans_.empty(); loans_.pop_front()) {
    PendingLoan& call = *loans_.front();
    const gateway::Block block = blocks_.allocate(call.shape.extent());
    if (!block) break;
    lend(call.loan, std::static_pointer_cast<ProducerEnd>(call.end), block, call.shape);
    finish(call);
  }
  if (std::exchange(short_of_room_, !loans_.empty()) == short_of_room_) return;
  rings_->own().short_of_room.store(loans_.size(), std::memory_order_relaxed);
  if (short_of_room_) ring();
}

// The gateway is asked about one generation at a time. It counts failures; all the rest were acknowledged.
void ProducerEnd::serve_flushes() {
  const gateway::RingCounters& answer = rings_->other();
  if (!unsettled_.empty() &&
      answer.flush_generation.load(std::memory_order_acquire) == unsettled_.front().number) {
    const std::uint64_t messages = unsettled_.front().messages;
    const std::uint64_t lost = std::min(lost_, messages);
    const std::uint64_t dropped = std::min(answer.dropped.load(std::memory_order_relaxed) + lost, messages);
    const std::uint64_t dead =
        std::min(answer.dead_lettered.load(std::memory_order_relaxed), messages - dropped);
    lost_ -= lost;
    fates_.dropped += dropped;
    fates_.dead_lettered += dead;
    fates_.acknowledged += messages - dropped - dead;
    settled_ = unsettled_.front().number;
    unsettled_.pop_front();
  }
  for (; !flushes_.empty() && flushes_.front()->generation <= settled_; flushes_.pop_front()) {
    flushes_.front()->fates = fates_;
    finish(*flushes_.front());
  }
  gateway::RingCounters& question = rings_->own();
  if (unsettled_.empty() || std::exchange(asked_, unsettled_.front().number) == asked_) return;
  question.flush_sequence.store(unsettled_.front().last_sequence, std::memory_order_relaxed);
  question.flush_generation.store(unsettled_.front().number, std::memory_order_release);
  ring();
}

void ProducerEnd::fail_calls(const ErrorForCall& error_for) {
  reported_failure_ = reported_failure_ || (failure_ && !sends_.empty());
  for (std::deque<PendingSend*>* calls : {&sends_, &syncs_, &closes_})
    ClientEnd::fail_calls(*calls, error_for);
  ClientEnd::fail_calls(loans_, error_for);
  ClientEnd::fail_calls(flushes_, error_for);
}

}  // namespace troupe::detail
