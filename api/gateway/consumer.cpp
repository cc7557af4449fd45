// A consumer: the pools that it has mapped, and its receives.
#include <troupe/gateway.hpp>
#include <unordered_map>

#include "api/gateway/client_end.hpp"
#include "api/gateway/ends.hpp"

namespace troupe {
namespace detail {

using gateway::Ack;
using gateway::MessageDescriptor;

class ConsumerEnd final : public ClientEnd {
 public:
  using Self = std::shared_ptr<ConsumerEnd>;

  ConsumerEnd(const std::string& name, const gateway::Request& request)
      : ClientEnd(name, request), rings_(own_.memory.get(), theirs_.memory.get()) {}

  static TaskPtr receive(const Self& self, bool whole_batch, Seconds timeout) {
    const std::scoped_lock lock(self->mutex_);
    if (self->failure_) return make_failed(nullptr, std::make_exception_ptr(*self->failure_));
    if (!whole_batch && self->receives_.empty()) {
      auto task = make_task<Received>();
      if (self->next(task->message.facts_)) {
        task->self = self;
        return task;
      }
    }
    auto call = make_task<Receiving>(self, timeout, whole_batch);
    self->receives_.push_back(call.get());
    self->look();
    return call;
  }

  static void rule(Message& message, Ack::Kind kind) {
    const Self self = std::move(message.owner_);
    message.facts_.header = {};
    message.facts_.payload = {};
    if (!self || self->origin.inherited()) return;
    const std::scoped_lock lock(self->mutex_);
    if (self->failure_) return;
    // There is always room: the ring is longer than any prefetch.
    self->rings_.write({message.facts_.ticket, kind});
    self->rings_.publish_written();
    if (self->rings_.must_wake()) self->call_.conversation.ring();
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    fail({ErrorCode::closed, "the consumer is closed"});
  }

 private:
  using Delivery = Message::Facts;

  static void hand_over(Message& message, Self self) {
    if (!message.facts_.end_of_stream) message.owner_ = std::move(self);
  }

  // What a dropped future had taken goes to the next receive, so it costs the message no chance.
  struct Received final : Finished {
    void* take() override {
      if (self) hand_over(message, std::move(self));
      return &message;
    }
    void discard() override {
      if (self) std::exchange(self, nullptr)->put_back({message.facts_});
    }
    Self self;
    Message message;
  };

  struct Receiving final : Pending {
    Receiving(const Self& self, Seconds limit, bool batch) : Pending(self, limit), whole_batch(batch) {}
    void* take() override {
      rethrow();
      for (const Delivery& delivery : std::exchange(deliveries, {})) {
        messages.emplace_back().facts_ = delivery;
        hand_over(messages.back(), std::static_pointer_cast<ConsumerEnd>(end));
      }
      return whole_batch ? static_cast<void*>(&messages) : messages.data();
    }
    void discard() override { static_cast<ConsumerEnd&>(*end).put_back(std::exchange(deliveries, {})); }
    bool whole_batch;
    std::vector<Delivery> deliveries;
    std::vector<Message> messages;
  };

  void put_back(const std::vector<Delivery>& deliveries) {
    const std::scoped_lock lock(mutex_);
    returned_.insert(returned_.begin(), deliveries.begin(), deliveries.end());
    look();
  }

  // False also while the message's pool is still on its way through the socket.
  bool next(Delivery& delivery) {
    if (!returned_.empty()) {
      delivery = returned_.front();
      returned_.pop_front();
      return true;
    }
    if (!rings_.can_read()) return false;
    const MessageDescriptor descriptor = rings_.front();
    delivery.end_of_stream = (descriptor.flags & MessageDescriptor::ends_stream) != 0;
    const std::byte* const start = delivery.end_of_stream ? nullptr : locate(descriptor);
    if (start == nullptr && !delivery.end_of_stream) return false;
    delivery.header = {start, descriptor.header_bytes};
    delivery.payload = {start + descriptor.header_room(), descriptor.bytes};
    delivery.transaction = descriptor.transaction;
    delivery.label = descriptor.label;
    delivery.ticket = descriptor.ticket;
    delivery.deliveries = descriptor.deliveries;
    delivery.late = (descriptor.flags & MessageDescriptor::late) != 0;
    delivery.batch_goes_on = (descriptor.flags & MessageDescriptor::batch_goes_on) != 0;
    rings_.pop();
    rings_.publish_read();
    // Another core wrote the next messages, so they are fetched while this one is used.
    constexpr std::uint64_t ahead = 3;
    if (const MessageDescriptor* const later = rings_.glimpse(ahead); later != nullptr && pool_ != nullptr)
      __builtin_prefetch(pool_->pool() + later->start());
    return true;
  }

  const std::byte* locate(const MessageDescriptor& descriptor) {
    if (pool_ == nullptr || descriptor.pool != pool_id_) {
      const auto found = pools_.find(pool_id_ = descriptor.pool);
      pool_ = found == pools_.end() ? nullptr : &found->second;
      if (pool_ == nullptr) return nullptr;
    }
    if (descriptor.start() + descriptor.extent() > pool_->pool_bytes)
      throw Error(ErrorCode::protocol, "a message lies outside its pool");
    return pool_->pool() + descriptor.start();
  }

  void pump() override {
    for (Delivery delivery{}; !receives_.empty() && next(delivery);) {
      Receiving& call = *receives_.front();
      // The rest of a batch may have gone to another consumer.
      const bool intrudes = delivery.end_of_stream && !gathered_.empty();
      intrudes ? returned_.push_front(delivery) : gathered_.push_back(delivery);
      if (call.whole_batch && delivery.batch_goes_on) continue;
      call.deliveries.swap(gathered_);
      receives_.pop_front();
      finish(call);
    }
  }

  void arm() override { rings_.arm(); }

  void hear(gateway::Heard& heard) override {
    if (const auto* gone = std::get_if<gateway::PoolGone>(&heard.word)) {
      pool_ = nullptr;
      pools_.erase(gone->pool);
      return;
    }
    const auto [pool, bytes] = expect_word<gateway::NewPool>(heard.word);
    (pools_[pool] = gateway::Publication::open(std::move(heard.file), bytes)).file = nullptr;
  }

  void sweep(const Verdict& verdict) override {
    const Receiving* const first = receives_.empty() ? nullptr : receives_.front();
    ClientEnd::sweep(receives_, verdict);
    if (!receives_.empty() && receives_.front() == first) return;
    returned_.insert(returned_.begin(), gathered_.begin(), gathered_.end());
    gathered_.clear();
  }

  gateway::Rings<Ack, MessageDescriptor> rings_;
  std::unordered_map<std::uint32_t, gateway::Publication> pools_;
  /// The one that was used last.
  const gateway::Publication* pool_ = nullptr;
  std::uint32_t pool_id_ = 0;
  std::deque<Receiving*> receives_;
  /// For the first of them.
  std::vector<Delivery> gathered_;
  std::deque<Delivery> returned_;
};

std::shared_ptr<ConsumerEnd> open_consumer(const std::string& name, const std::string& queue,
                                           const ConsumerOptions& options) {
  return ClientEnd::make<ConsumerEnd>(
      name, gateway::Request{gateway::Request::Kind::consume, queue, 0, options.prefetch});
}

}  // namespace detail

using detail::Access;
using detail::ConsumerEnd;

void Message::ack() { ConsumerEnd::rule(*this, gateway::Ack::ack); }
void Message::reject() { ConsumerEnd::rule(*this, gateway::Ack::reject); }
void Message::give_back() noexcept { ConsumerEnd::rule(*this, gateway::Ack::retry); }

Future<Message> Consumer::receive(const CallOptions& options) {
  return Access::wrap<Future<Message>>(
      ConsumerEnd::receive(usable(end_), false, detail::checked_timeout("receive", options)));
}

Future<std::vector<Message>> Consumer::receive_batch(const CallOptions& options) {
  return Access::wrap<Future<std::vector<Message>>>(
      ConsumerEnd::receive(usable(end_), true, detail::checked_timeout("receive_batch", options)));
}

void Consumer::close() { usable(end_)->close(); }

}  // namespace troupe
