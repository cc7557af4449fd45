#include "api/gateway/producer_end.hpp"

#include <fmt/core.h>

#include <cstring>

#include "platform/log.hpp"

namespace troupe::detail {
namespace {

constexpr Seconds time_to_store_close{1};

constexpr std::uint64_t cached_lines = (3U << 20) / gateway::line_bytes;
constexpr std::size_t min_paced_bytes = 16U << 10;
constexpr Seconds max_pacing_wait{50e-6};
/// In bytes a second.
constexpr double min_paced_rate = 4e9;
constexpr int max_pacing_backoff = 1023;

}  // namespace

struct ProducerEnd::Lent final : Finished {
  void* take() override { return &loan; }
  Loan loan;
};

struct ProducerEnd::Borrowing final : Pending {
  Borrowing(const Self& self, Seconds limit, const MessageDescriptor& wanted)
      : Pending(self, limit), shape(wanted) {}
  void* take() override {
    rethrow();
    return &loan;
  }
  MessageDescriptor shape;
  Loan loan;
};

struct ProducerEnd::Sending final : Pending {
  Sending(const Self& self, std::uint64_t number, Seconds limit = never)
      : Pending(self, limit), sequence(number) {}
  void* take() override {
    rethrow();
    return nullptr;
  }
  std::uint64_t sequence;
};

struct ProducerEnd::Flushing final : Pending {
  Flushing(const Self& self, Seconds limit, std::uint32_t number)
      : Pending(self, limit), generation(number) {}
  void* take() override {
    rethrow();
    return &fates;
  }
  std::uint32_t generation;
  Fates fates;
};

ProducerEnd::ProducerEnd(const std::string& name, const gateway::Request& request)
    : ClientEnd(name, request),
      rings_(std::in_place, attachment_->own.memory.get(), attachment_->theirs.memory.get()),
      blocks_(request.pool_bytes) {}

TaskPtr ProducerEnd::loan(const Self& self, std::size_t bytes, std::size_t header_bytes, Seconds timeout) {
  std::unique_lock lock(self->mutex_);
  const MessageDescriptor shape = self->checked_shape(bytes, header_bytes);
  if (self->lines_in_use_ > cached_lines && bytes >= min_paced_bytes) self->keep_pace(lock, bytes);
  if (!self->blocks_.has_spare(shape.extent())) self->look();
  if (self->failure_) return make_failed(nullptr, std::make_exception_ptr(*self->failure_));
  if (const auto block = self->loans_.empty() ? self->blocks_.take(shape.extent()) : gateway::Block()) {
    auto task = make_task<Lent>();
    self->lend(task->loan, self, block, shape);
    return task;
  }
  auto call = make_task<Borrowing>(self, timeout, shape);
  self->loans_.push_back(call.get());
  self->look();
  return call;
}

// A producer that runs far ahead of a quick consumer pushes its messages out of the cache, which slows both.
// So it waits a moment for one to be freed. If none is, the consumer is slow or absent, and it stops trying
// for a while.
void ProducerEnd::keep_pace(std::unique_lock<SpinLock>& lock, std::size_t bytes) {
  if (unpaced_loans_ > 0) {
    --unpaced_loans_;
    return;
  }
  const std::uint64_t lines = lines_in_use_;
  const Clock::time_point deadline =
      deadline_after(max_pacing_wait + Seconds(static_cast<double>(bytes) / min_paced_rate));
  for (look(); lines_in_use_ >= lines && !failure_; look()) {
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
  Ticket& ticket = self->tickets_[loan.ticket_];
  const MessageDescriptor descriptor{.transaction = options.transaction,
                                     .line = ticket.block.first,
                                     .bytes = static_cast<std::uint32_t>(loan.payload_.size()),
                                     .label = options.label,
                                     .pool = self->generation_.number,
                                     .ticket = loan.ticket_,
                                     .header_bytes = static_cast<std::uint16_t>(loan.header_.size())};
  if (!self->old_pools_.empty() && self->old_pools_.contains(loan.ticket_)) [[unlikely]] {
    std::memcpy(self->place_of(ticket.block), loan.header_.data(), descriptor.extent());
    self->old_pools_.erase(loan.ticket_);
  }
  loan.header_ = loan.payload_ = {};
  ticket.on_loan = false;
  ticket.in_use = true;
  self->lines_in_use_ += ticket.block.count;
  ticket.kept_as = self->posted_ + 1;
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
  if (self->is_sent(self->posted_)) return make_task<Finished>();
  auto call = make_task<Sending>(self, self->posted_);
  call->insists = true;
  self->sends_.push_back(call.get());
  if (self->has_backlog()) self->watch();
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
  auto call = make_task<Flushing>(self, timeout, self->generation_.number - 1);
  self->flushes_.push_back(call.get());
  self->serve_flushes();
  return call;
}

TaskPtr ProducerEnd::sync(const Self& self, Seconds timeout) {
  const std::scoped_lock lock(self->mutex_);
  if (self->is_synced(self->posted_)) return make_task<Finished>();
  if (self->failure_) return make_failed(nullptr, std::make_exception_ptr(*self->failure_));
  auto call = make_task<Sending>(self, self->posted_, timeout);
  self->syncs_.push_back(call.get());
  self->want_sync();
  return call;
}

void ProducerEnd::want_sync() {
  sync_wanted_ = posted_;
  rings_->own().synced.store(sync_wanted_, std::memory_order_release);
  ring();
}

// False if the time ran out, or the producer failed.
bool ProducerEnd::wait(const Self& self, std::unique_lock<SpinLock>& lock, std::deque<Sending*>& calls,
                       Seconds limit) {
  if (self->failure_) return false;
  Sending call(self, self->posted_);
  calls.push_back(&call);
  lock.unlock();
  call.wait(limit);
  lock.lock();
  if (std::erase(calls, &call) == 0) return !self->failure_;
  self->finish(call);
  return false;
}

void ProducerEnd::close(const Self& self, std::optional<Seconds> timeout) {
  std::unique_lock lock(self->mutex_);
  if (std::exchange(self->closed_, true)) return;
  const Seconds patience =
      timeout.value_or(std::max(self->reconnect_timeout_, self->attachment_->call.peer_timeout));
  const Clock::time_point deadline = deadline_after(patience);
  const auto time_left = [&] { return std::max<Seconds>(deadline - Clock::now(), Seconds::zero()); };
  self->look();
  // The time for a full queue starts again with each restart of the gateway.
  for (const Attachment* last = nullptr;
       !self->failure_ && self->admitted_ < self->posted_ && !self->is_admitted(self->posted_);) {
    const bool same = std::exchange(last, self->attachment_.get()) == last && self->connected_;
    if (same || wait(self, lock, self->sends_, timeout ? time_left() : brief_timeout) ||
        time_left() <= Seconds::zero())
      break;
  }
  const bool admitted = self->admitted_ >= self->posted_ || self->is_admitted(self->posted_);
  self->announce_close();
  if (admitted && !self->close_is_stored()) {
    self->want_sync();
    // Once all is synced nothing can be lost, so a gateway that has gone for good is not waited for.
    if (!self->is_synced(self->posted_)) wait(self, lock, self->syncs_, time_left());
    if (self->is_synced(self->posted_) && !self->close_is_stored())
      wait(self, lock, self->closes_, std::min(time_left(), time_to_store_close));
  }
  const std::optional<Error> failure = self->failure_;
  self->rings_->own().closed.store(1, std::memory_order_release);
  // Once the gateway has hung up too, its count is final.
  if (!admitted) self->hang_up(lock);
  self->fail({ErrorCode::closed, "the producer is closed"});
  self->read_progress();

  const bool stores = self->durability() != gateway::Durability::none;
  const std::uint64_t taken = self->first_ + self->rings_->taken();
  const bool promise_holds = admitted && !failure;
  if (stores ? self->is_synced(self->posted_) : promise_holds || taken >= self->posted_) return;
  const bool was_full = !promise_holds && taken < self->posted_;
  const std::uint64_t missing = self->posted_ - (was_full && !failure ? taken
                                                 : stores             ? self->synced_
                                                                      : taken);
  const Error cause = failure.value_or(
      Error(ErrorCode::timeout, !self->connected_ ? "its gateway is away"
                                : was_full        ? "it stayed full"
                                                  : "its disk is full or slow; `troupe status` says which"));
  throw Error(cause.code(), fmt::format("{} did not {} the last {} messages{}: {}", self->title_,
                                        was_full ? "admit" : "store", missing - (self->ended_ ? 1 : 0),
                                        self->ended_ ? ", nor the end of the stream" : "", cause.what()));
}

// The gateway takes it as final once it has emptied the ring, so all must be in the ring first.
void ProducerEnd::announce_close() {
  if (written() < posted_ || rings_->own().closed.load(std::memory_order_relaxed) != 0) return;
  rings_->publish_written();
  rings_->own().closed.store(1, std::memory_order_release);
  ring();
}

// Until the gateway has stored that, a restart would take a producer that had sent something for dead.
bool ProducerEnd::close_is_stored() const {
  if (posted_ == 0 || durability() == gateway::Durability::none) return true;
  return is_synced(posted_) && (ended_ || rings_->other().closed.load(std::memory_order_acquire) != 0);
}

void ProducerEnd::leave() {
  const std::scoped_lock lock(mutex_);
  rings_->own().closed.store(1, std::memory_order_release);
}

bool ProducerEnd::has_told_failure() {
  const std::scoped_lock lock(mutex_);
  return told_failure_;
}

void ProducerEnd::give_back(std::uint32_t ticket) {
  const std::scoped_lock lock(mutex_);
  tickets_[ticket].on_loan = false;
  old_pools_.erase(ticket);
  release_if_unused(ticket);
  if (!loans_.empty()) look();
}

gateway::MessageDescriptor ProducerEnd::checked_shape(std::size_t bytes, std::size_t header_bytes) const {
  const MessageDescriptor shape{.bytes = static_cast<std::uint32_t>(bytes),
                                .header_bytes = static_cast<std::uint16_t>(header_bytes)};
  const std::size_t largest = attachment_->admission.largest_message;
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
  loan.ticket_ = tickets_.issue();
  Ticket& ticket = tickets_[loan.ticket_];
  ticket.block = block;
  ticket.on_loan = true;
  std::byte* const start = place_of(block);
  prefetch_to_write(place_of(blocks_.upcoming(block)));
  loan.owner_ = std::move(self);
  loan.header_ = {start, shape.header_bytes};
  loan.payload_ = {start + shape.header_room(), shape.bytes};
}

bool ProducerEnd::is_kept(const MessageDescriptor& descriptor, std::uint64_t sequence) {
  return descriptor.flags == 0 && tickets_[descriptor.ticket].kept_as == sequence;
}

void ProducerEnd::ring() {
  rings_->publish_written();
  if (rings_->must_wake()) ring_gateway();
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

void ProducerEnd::let_go_through(std::uint64_t sequence) {
  for (; committed_ < sequence; ++committed_, retained_.pop_front()) {
    if (!is_kept(retained_.front(), committed_ + 1)) continue;
    tickets_[retained_.front().ticket].kept_as = 0;
    release_if_unused(retained_.front().ticket);
  }
}

void ProducerEnd::read_progress() {
  const gateway::BoardWords& board = rings_->other();
  synced_ = std::max(synced_, std::min(board.synced.load(std::memory_order_acquire), written()));
  let_go_through(std::min(board.committed.load(std::memory_order_acquire), written()));
}

void ProducerEnd::write_backlog() {
  while (written() < posted_ && rings_->can_write()) rings_->write(retained_[written() - committed_]);
}

void ProducerEnd::pump() {
  const std::uint64_t reports = rings_->unread();
  for (std::uint64_t i = 0; i < reports; ++i, rings_->pop()) {
    const auto [ticket, done] = rings_->front();
    if (!tickets_.ever_issued(ticket) || !std::exchange(tickets_[ticket].in_use, false))
      throw Error(ErrorCode::protocol, "it reported a message that was never sent");
    lines_in_use_ -= tickets_[ticket].block.count;
    if (done != 0) tickets_[ticket].kept_as = 0;
    release_if_unused(ticket);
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
    Borrowing& call = *loans_.front();
    const gateway::Block block = blocks_.take(call.shape.extent());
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
  const gateway::BoardWords& answer = rings_->other();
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
  gateway::BoardWords& question = rings_->own();
  if (unsettled_.empty() || std::exchange(asked_, unsettled_.front().number) == asked_) return;
  question.flush_sequence.store(unsettled_.front().last_sequence, std::memory_order_relaxed);
  question.flush_generation.store(unsettled_.front().number, std::memory_order_release);
  ring();
}

// One that will reconnect just waits. Otherwise, if all that it sent got in, a flush can still succeed.
void ProducerEnd::hear(gateway::Heard& heard) {
  expect_word<gateway::Barred>(heard.word);
  if (reconnect_timeout_ > Seconds::zero() && !leaving_) return;
  barred_ = true;
  look();
  if (!is_admitted(posted_)) fail(stopping());
}

void ProducerEnd::describe(gateway::Request& request) {
  request.committed = committed_;
  request.admitted = admitted_;
  request.ended = ended_ && committed_ == posted_;
}

// The messages move to a new pool, at the same places. A consumer may still be reading them in the old one,
// which must therefore never change again.
void ProducerEnd::resume(std::shared_ptr<Attachment> previous) {
  const std::uint64_t known = attachment_->admission.sequence;
  if (known < committed_ || known > posted_)
    throw Error(ErrorCode::protocol, "the gateway has messages that were never sent");
  const bool was_volatile = durability() == gateway::Durability::none;
  let_go_through(known);
  const auto old_pool = std::make_shared<Mapping>(std::move(previous->own.memory));
  std::uint64_t lost = lines_in_use_ = 0;
  for (std::uint32_t number = 0; Ticket & ticket : tickets_) {
    if (ticket.on_loan) old_pools_.try_emplace(number, old_pool);
    if (std::exchange(ticket.in_use, ticket.kept_as != 0) && ticket.kept_as == 0) {
      lost += was_volatile ? 1 : 0;
      release_if_unused(number);
    }
    ++number;
    lines_in_use_ += ticket.in_use ? ticket.block.count : 0;
  }
  for (std::uint64_t sequence = committed_; MessageDescriptor & descriptor : retained_) {
    if (!is_kept(descriptor, ++sequence)) {
      // One that was acknowledged only takes its transaction number again, so that later ones and merges go
      // on.
      if (descriptor.flags == 0)
        descriptor = {.transaction = descriptor.transaction, .flags = MessageDescriptor::no_result};
      continue;
    }
    std::memcpy(attachment_->own.pool() + descriptor.start(),
                old_pool->get() + gateway::board_bytes + descriptor.start(), descriptor.extent());
  }
  if (lost > 0)
    log(LogLevel::warn,
        fmt::format("{} stores nothing, so {} messages were lost with its gateway", title_, lost));
  lost_ += lost;

  rings_.emplace(attachment_->own.memory.get(), attachment_->theirs.memory.get());
  first_ = synced_ = known;
  admitted_ = std::max(admitted_, known);
  short_of_room_ = false;
  asked_ = 0;
  rings_->own().synced.store(sync_wanted_, std::memory_order_release);
  write_backlog();
  ring();
}

void ProducerEnd::sweep(const Verdict& verdict) {
  told_failure_ = told_failure_ || (failure_ && !sends_.empty());
  for (std::deque<Sending*>* calls : {&sends_, &syncs_, &closes_}) ClientEnd::sweep(*calls, verdict);
  ClientEnd::sweep(loans_, verdict);
  ClientEnd::sweep(flushes_, verdict);
}

}  // namespace troupe::detail
