// A producer: its pool, and what has become of each message that it sent.
#include <fmt/core.h>
#include <sys/socket.h>

#include <troupe/gateway.hpp>

#include "api/gateway/client_end.hpp"
#include "api/gateway/ends.hpp"
#include "platform/log.hpp"
#include "transport/clients/blocks.hpp"
#include "transport/clients/tickets.hpp"

namespace troupe {
namespace detail {

using gateway::MessageDescriptor;

class ProducerEnd final : public ClientEnd {
 public:
  using Self = std::shared_ptr<ProducerEnd>;

  ProducerEnd(const std::string& name, const gateway::Request& request)
      : ClientEnd(name, request),
        rings_(own_.memory.get(), theirs_.memory.get()),
        blocks_(request.pool_bytes) {}

  static TaskPtr loan(const Self& self, std::size_t bytes, std::size_t header_bytes, Seconds timeout) {
    const MessageDescriptor shape = self->checked_shape(bytes, header_bytes);
    const std::scoped_lock lock(self->mutex_);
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

  static TaskPtr send(const Self& self, Loan* loan, const SendOptions& options) {
    if (loan != nullptr && loan->owner_ != self)
      throw Error(ErrorCode::invalid_argument, "send: the loan is empty, or is another producer's");
    Self owner;  // it is dropped after the lock
    const std::scoped_lock lock(self->mutex_);
    if (self->ended_) throw Error(ErrorCode::invalid_argument, "this producer has ended its stream");
    if (self->failure_ || self->barred_)
      return make_failed(nullptr, std::make_exception_ptr(self->failure_.value_or(self->stopping())));
    if (loan != nullptr) {
      owner = std::move(loan->owner_);
      self->describe(*loan, options, self->post());
    }
    if (options.end_of_stream) self->post().flags = MessageDescriptor::ends_stream;
    self->ended_ = options.end_of_stream;
    self->ring();
    if (self->is_admitted(self->posted_)) return make_task<Finished>();
    auto call = make_task<Sending>(self, self->posted_);
    self->sends_.push_back(call.get());
    if (!self->backlog_.empty()) self->watch();
    return call;
  }

  static TaskPtr flush(const Self& self, Seconds timeout) {
    const std::scoped_lock lock(self->mutex_);
    if (self->failure_ && self->unsettled_ > 0)
      return make_failed(nullptr, std::make_exception_ptr(*self->failure_));
    auto call = make_task<Flushing>(self, timeout, self->posted_, self->unsettled_);
    self->flushes_.push_back(call.get());
    self->finish_flushes();
    self->look();
    return call;
  }

  static void close(const Self& self, Seconds linger) {
    Sending last(self, 0);
    std::unique_lock lock(self->mutex_);
    if (std::exchange(self->closed_, true)) return;
    last.position = self->posted_;
    if (!self->failure_ && !self->is_admitted(last.position)) {
      self->sends_.push_back(&last);
      lock.unlock();
      last.wait(linger);
      lock.lock();
    }
    // A gateway that has failed keeps no promise.
    const bool admitted =
        self->failure_ ? last.position <= self->rings_.taken() : self->is_admitted(last.position);
    const Error cause = self->failure_.value_or(Error(ErrorCode::timeout, "it stayed full"));
    if (!admitted) {
      // Once the gateway has hung up too, its count is final.
      self->call_.hang_up(SHUT_WR);
      self->changed_.wait_for(lock, std::chrono::seconds(1), [&] { return self->failure_.has_value(); });
    }
    self->fail({ErrorCode::closed, "the producer is closed"});
    const std::uint64_t unsent = admitted ? 0 : last.position - self->rings_.taken();
    if (unsent == 0) return;
    throw Error(cause.code(), fmt::format("{} did not admit the last {} messages{}: {}", self->title_,
                                          unsent - (self->ended_ ? 1 : 0),
                                          self->ended_ ? ", nor the end of the stream" : "", cause.what()));
  }

  /// A send's future has failed with the cause that `close` would give.
  bool has_told_failure() {
    const std::scoped_lock lock(mutex_);
    return told_failure_;
  }

  void give_back(std::uint32_t ticket) {
    const std::scoped_lock lock(mutex_);
    release(ticket);
    if (!loans_.empty()) look();
  }

 private:
  struct Lent final : Finished {
    void* take() override { return &loan; }
    Loan loan;
  };

  struct Borrowing final : Pending {
    Borrowing(const Self& self, Seconds limit, const MessageDescriptor& wanted) : Pending(self, limit), shape(wanted) {}
    void* take() override {
      rethrow();
      return &loan;
    }
    MessageDescriptor shape;
    Loan loan;
  };

  struct Sending final : Pending {
    Sending(const Self& self, std::uint64_t count) : Pending(self, never), position(count) { insists = true; }
    void* take() override {
      rethrow();
      return nullptr;
    }
    std::uint64_t position;
  };

  struct Flushing final : Pending {
    Flushing(const Self& self, Seconds limit, std::uint64_t count, std::uint64_t open)
        : Pending(self, limit), position(count), unsettled(open) {}
    void* take() override {
      rethrow();
      return &fates;
    }
    std::uint64_t position;
    std::uint64_t unsettled;
    Fates fates;
  };

  struct Ticket {
    gateway::Block block;
    /// Its place among those sent, from 1; 0 while it is not with the gateway.
    std::uint64_t position = 0;
  };

  [[nodiscard]] MessageDescriptor checked_shape(std::size_t bytes, std::size_t header_bytes) const {
    const MessageDescriptor shape{.bytes = static_cast<std::uint32_t>(bytes),
                     .header_bytes = static_cast<std::uint16_t>(header_bytes)};
    if (bytes <= largest_message_ && header_bytes <= most_header_bytes && blocks_.could_hold(shape.extent()))
        [[likely]]
      return shape;
    if (header_bytes > most_header_bytes)
      throw Error(ErrorCode::limit, fmt::format("a header of {} bytes is past the limit of {}", header_bytes,
                                                most_header_bytes));
    throw Error(ErrorCode::limit,
                bytes > largest_message_
                    ? fmt::format("a message of {} bytes is past the limit of {} for {}", bytes,
                                  largest_message_, title_)
                    : fmt::format("a message of {} bytes is larger than the producer's pool of {}", bytes,
                                  own_.pool_bytes));
  }

  [[nodiscard]] Error stopping() const {
    return {ErrorCode::closed, call_.title + " is stopping, and admits no more"};
  }

  void lend(Loan& loan, Self self, gateway::Block block, const MessageDescriptor& shape) {
    loan.ticket_ = tickets_.issue();
    tickets_[loan.ticket_].block = block;
    std::byte* const start = own_.pool() + block.first * gateway::line_bytes;
    prefetch_to_write(own_.pool() + blocks_.upcoming(block).first * gateway::line_bytes);
    loan.owner_ = std::move(self);
    loan.header_ = {start, shape.header_bytes};
    loan.payload_ = {start + shape.header_room(), shape.bytes};
  }

  void release(std::uint32_t ticket) {
    blocks_.give(tickets_[ticket].block);
    tickets_[ticket].position = 0;
    tickets_.take_back(ticket);
  }

  void describe(Loan& loan, const SendOptions& options, MessageDescriptor& descriptor) {
    Ticket& ticket = tickets_[loan.ticket_];
    ticket.position = posted_;
    ++unsettled_;
    descriptor.transaction = options.transaction;
    descriptor.line = ticket.block.first;
    descriptor.bytes = static_cast<std::uint32_t>(std::exchange(loan.payload_, {}).size());
    descriptor.label = options.label;
    descriptor.ticket = loan.ticket_;
    descriptor.header_bytes = static_cast<std::uint16_t>(std::exchange(loan.header_, {}).size());
  }

  // It is filled in where it lies: a copy of fields that were just stored would stall the processor.
  MessageDescriptor& post() {
    ++posted_;
    return backlog_.empty() && rings_.can_write() ? rings_.write({}) : backlog_.emplace_back();
  }

  void ring() {
    rings_.publish_written();
    if (rings_.must_wake()) call_.conversation.ring();
  }

  // A promise holds only for what was published, and fenced by `ring`, before it was read.
  bool is_admitted(std::uint64_t position) {
    return position <= rings_.written() &&
           (position <= rings_.other().promised.load(std::memory_order_relaxed) ||
            position <= rings_.taken());
  }

  void pump() override {
    const std::uint64_t reports = rings_.unread();
    for (std::uint64_t i = 0; i < reports; ++i, rings_.pop()) obey(rings_.front());
    if (reports > 0) rings_.publish_read();
    const std::size_t waiting = backlog_.size();
    for (; !backlog_.empty() && rings_.can_write(); backlog_.pop_front()) rings_.write(backlog_.front());
    // The gateway may have more reports than fitted.
    if (backlog_.size() < waiting || reports >= gateway::ring_slots / 4) ring();

    for (; !sends_.empty() && is_admitted(sends_.front()->position); sends_.pop_front())
      finish(*sends_.front());
    for (; !loans_.empty(); loans_.pop_front()) {
      Borrowing& call = *loans_.front();
      const gateway::Block block = blocks_.take(call.shape.extent());
      if (!block) break;
      lend(call.loan, std::static_pointer_cast<ProducerEnd>(call.end), block, call.shape);
      finish(call);
    }
    if (std::exchange(short_of_room_, !loans_.empty()) != short_of_room_)
      rings_.own().short_of_room.store(loans_.size(), std::memory_order_relaxed);
    finish_flushes();
  }

  void obey(const gateway::Report& report) {
    if (!tickets_.ever_issued(report.ticket) || tickets_[report.ticket].position == 0)
      throw Error(ErrorCode::protocol, "it reported a message that was never sent");
    if (report.settled) {
      --unsettled_;
      ++(report.fate == gateway::Fate::acknowledged ? fates_.acknowledged
         : report.fate == gateway::Fate::dropped    ? fates_.dropped
                                                    : fates_.dead_lettered);
      for (Flushing* flush : flushes_)
        flush->unsettled -= tickets_[report.ticket].position <= flush->position ? 1 : 0;
    }
    if (report.freed) release(report.ticket);
  }

  void finish_flushes() {
    for (; !flushes_.empty() && flushes_.front()->unsettled == 0; flushes_.pop_front()) {
      flushes_.front()->fates = fates_;
      finish(*flushes_.front());
    }
  }

  void arm() override { rings_.arm(); }
  [[nodiscard]] bool has_backlog() const override { return !backlog_.empty(); }

  // If all that it sent got in, a flush can still succeed.
  void hear(gateway::Heard& heard) override {
    expect_word<gateway::Barred>(heard.word);
    barred_ = true;
    look();
    if (!is_admitted(posted_)) fail(stopping());
  }

  void sweep(const Verdict& verdict) override {
    told_failure_ = told_failure_ || (failure_ && !sends_.empty());
    ClientEnd::sweep(sends_, verdict);
    ClientEnd::sweep(loans_, verdict);
    ClientEnd::sweep(flushes_, verdict);
  }

  gateway::Rings<MessageDescriptor, gateway::Report> rings_;
  gateway::Blocks blocks_;
  gateway::Tickets<Ticket> tickets_;
  std::deque<MessageDescriptor> backlog_;
  std::uint64_t posted_ = 0;
  std::uint64_t unsettled_ = 0;
  Fates fates_;
  std::deque<Sending*> sends_;
  std::deque<Borrowing*> loans_;
  std::deque<Flushing*> flushes_;
  bool short_of_room_ = false;
  bool ended_ = false;
  bool barred_ = false;
  bool closed_ = false;
  bool told_failure_ = false;
};

std::shared_ptr<ProducerEnd> open_producer(const std::string& name, const std::string& queue,
                                           const ProducerOptions& options) {
  if (options.pool_bytes < gateway::line_bytes || options.pool_bytes > gateway::most_pool_bytes)
    throw Error(ErrorCode::invalid_argument,
                fmt::format("pool_bytes is {}, but must be from 64 to 64 GiB", options.pool_bytes));
  return ClientEnd::make<ProducerEnd>(
      name, gateway::Request{gateway::Request::Kind::produce, queue, options.pool_bytes});
}

}  // namespace detail

using detail::Access;
using detail::ProducerEnd;

void Loan::truncate(std::size_t bytes) {
  if (bytes > size())
    throw Error(ErrorCode::invalid_argument,
                fmt::format("truncate: the loan has {} bytes, not {}", size(), bytes));
  payload_ = payload_.first(bytes);
}

void Loan::give_back() noexcept {
  if (!owner_->origin.inherited()) owner_->give_back(ticket_);
}

Producer& Producer::operator=(Producer&& other) noexcept {
  Producer replaced(std::move(other));
  end_.swap(replaced.end_);
  return *this;
}

Producer::~Producer() {
  try {
    if (end_ && !end_->origin.inherited() && !end_->has_told_failure()) close();
  } catch (const std::exception& error) {
    log(LogLevel::warn, error.what());
  }
}

Future<Loan> Producer::loan(std::size_t bytes, std::size_t header_bytes, const CallOptions& options) {
  return Access::wrap<Future<Loan>>(
      ProducerEnd::loan(usable(end_), bytes, header_bytes, detail::checked_timeout("loan", options)));
}

Future<void> Producer::send(Loan&& message, const SendOptions& options) {
  return Access::wrap<Future<void>>(ProducerEnd::send(usable(end_), &message, options));
}

Future<void> Producer::send(ConstView bytes, const SendOptions& options) {
  Future<Loan> room = loan(bytes.bytes());
  Loan copy;
  try {
    copy = room.get();
  } catch (const Error&) {
    return Access::wrap<Future<void>>(detail::make_failed(nullptr, std::current_exception()));
  }
  std::copy_n(static_cast<const std::byte*>(bytes.data()), bytes.bytes(), copy.data());
  return send(std::move(copy), options);
}

Future<void> Producer::end() {
  return Access::wrap<Future<void>>(ProducerEnd::send(usable(end_), nullptr, {.end_of_stream = true}));
}

Future<Fates> Producer::flush(const CallOptions& options) {
  return Access::wrap<Future<Fates>>(
      ProducerEnd::flush(usable(end_), detail::checked_timeout("flush", options)));
}

void Producer::close(const CallOptions& options) {
  ProducerEnd::close(usable(end_), detail::checked_timeout("close", options, detail::brief_timeout));
}

}  // namespace troupe
