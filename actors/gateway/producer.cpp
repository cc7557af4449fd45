// A producer's ring, as the inlet of its source.
#include <optional>

#include "actors/gateway/client.hpp"
#include "transport/clients/rings.hpp"

namespace troupe::gateway {
namespace {

// Past this, a producer that reads no reports is not read either.
constexpr std::size_t most_unread_reports = 1U << 20;

class Producer final : public Client, public Inlet {
 public:
  Producer(Context& context, std::uint64_t number, std::shared_ptr<Connection> connection, Queue& queue)
      : Client(context, number, std::move(connection), queue),
        pool_(std::make_shared<Pool>(
            ++context.last_pool, Publication::open(std::move(connection_->memory), request().pool_bytes))),
        rings_(board_.memory.get(), pool_->memory.memory.get()) {}

  void start(const std::shared_ptr<Inlet>& self) {
    source_ = Source::make(context_, title(), self);
    source_->route(queue_.destination);
    queue_.destination->add_producer(*source_);
    queue_.source->wake();
    promise();
    enter();
  }

  Entry* peek() override {
    if (front_) return &*front_;
    return gone() || !has_news() ? nullptr : read_front();
  }

  Entry* read_front() {
    const MessageDescriptor descriptor = rings_.front();
    if ((descriptor.flags & MessageDescriptor::ends_stream) != 0) return &front_.emplace();
    check_limits(descriptor);
    if (!within_pool(descriptor)) throw Error(ErrorCode::protocol, "it sent a message from outside its pool");
    return &front_.emplace(pool_->admit(descriptor));
  }

  Entry pop() override {
    rings_.pop();
    messages_ += front_->is_end() ? 0 : 1;
    return *std::exchange(front_, std::nullopt);
  }

  void pop_run(std::size_t most, std::vector<Entry>& run) override {
    if (barred_ || pool_->reports.size() >= most_unread_reports) return;
    for (most = std::min<std::size_t>(most, rings_.known_unread()); most > 0; --most, rings_.pop()) {
      const MessageDescriptor descriptor = rings_.front();
      if (descriptor.flags != 0 || !within_limits(descriptor) || !within_pool(descriptor)) break;
      run.push_back(pool_->admit(descriptor));
    }
    messages_ += run.size();
  }

  [[nodiscard]] bool promised() const override { return rings_.read() < promised_; }
  void fail(const Error& cause) override { dismiss(cause); }

  bool attend() override {
    if (connection_->ended()) bar();
    const bool reported = report();
    const bool advanced = promise() || told_read_ != rings_.read();
    if (advanced) rings_.publish_read();
    told_read_ = rings_.read();
    if ((reported || advanced) && rings_.must_wake()) connection_->ring();

    if (barred_ && !promised()) {
      if (!std::exchange(told_barred_, true)) connection_->say(Barred{}, nullptr);
      queue_.destination->remove_producer(*source_);
      if (connection_->ended()) leave();
    } else if (source_->state() == Source::State::idle && has_news()) {
      source_->wake();
      return true;
    }
    return reported || advanced;
  }

  void bar() override {
    if (std::exchange(barred_, true)) return;
    revoke();
    if (promised()) return;
    // It was never admitted, so nobody hears of it.
    const bool owned = std::exchange(pool_->owned, false);
    front_.reset();
    pool_->owned = owned;
  }
  bool has_promised() override {
    return promised() && rings_.other().written.load(std::memory_order_relaxed) > rings_.read();
  }

  void arm() override { rings_.arm(); }
  void disarm() override { rings_.disarm(); }
  void tick(Clock::time_point /*now*/) override { rings_.own().beat.fetch_add(1, std::memory_order_relaxed); }

  [[nodiscard]] Standing standing() const override {
    Standing standing{name_of(source_->state()), pool_->messages(), messages_, {source_.get()}};
    if (source_->refuser() == nullptr && rings_.other().short_of_room.load(std::memory_order_relaxed) != 0) {
      standing.blame = {nullptr, title() + " has filled its pool, with loans and " +
                                     std::to_string(pool_->messages()) + " messages that are still held"};
    }
    return standing;
  }

 private:
  [[nodiscard]] bool within_pool(const MessageDescriptor& descriptor) const {
    return descriptor.start() + descriptor.extent() <= pool_->memory.pool_bytes;
  }

  bool has_news() {
    if (barred_ && !promised()) return false;
    if (rings_.can_read()) return promised() || pool_->reports.size() < most_unread_reports;
    if (barred_) throw Error(ErrorCode::protocol, "it took back what it had sent");
    return false;
  }

  bool report() {
    std::vector<Report>& reports = pool_->reports;
    const std::size_t count = reports.empty() ? 0 : std::min<std::size_t>(reports.size(), rings_.room());
    if (count == 0) return false;
    rings_.write_all(std::span(reports).first(count));
    reports.erase(reports.begin(), reports.begin() + static_cast<std::ptrdiff_t>(count));
    rings_.publish_written();
    return true;
  }

  // Nobody else can take the free places of a queue that has one feeder. True if the promise has grown.
  bool promise() {
    const Store& store = *queue_.store;
    if (barred_ || !queue_.destination->has_one_feeder() || store.config.max_bytes > 0 ||
        queue_.takes_dead_letters) {
      revoke();
      return false;
    }
    const std::uint64_t limit = rings_.read() + store.free_places();
    if (limit <= promised_ || pool_->reports.size() >= most_unread_reports) return false;
    promising_ = true;
    rings_.own().promised.store(promised_ = limit, std::memory_order_relaxed);
    return true;
  }

  void revoke() {
    if (!std::exchange(promising_, false)) return;
    rings_.own().promised.store(0, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    promised_ = std::min(promised_, rings_.other().written.load(std::memory_order_acquire));
    source_->wake();
  }

  // A gateway that stops at once still takes what it promised, so that it is counted among what is left.
  void keep_promise() {
    bar();
    try {
      while (promised() && rings_.can_read() && source_->state() != Source::State::error) {
        if (!front_) read_front();
        if (Entry entry = pop(); !entry.is_end()) queue_.store->take(std::move(entry));
      }
      queue_.store->publish();
    } catch (const Error& error) {
      log(LogLevel::info, error.what());
    }
  }

  void part() override {
    keep_promise();
    rings_.publish_read();
    report();
    pool_->owned = false;
    front_.reset();
    queue_.destination->remove_producer(*source_);
    source_->route(std::vector<std::shared_ptr<Router>>());
    context_.loop.tell(*std::exchange(source_, nullptr), Close{});
  }

  std::shared_ptr<Pool> pool_;
  Rings<Report, MessageDescriptor> rings_;
  ActorRef<Source> source_;
  std::optional<Entry> front_;
  std::uint64_t messages_ = 0;
  std::uint64_t told_read_ = 0;
  std::uint64_t promised_ = 0;
  bool promising_ = false;
  bool barred_ = false;
  bool told_barred_ = false;
};

}  // namespace

std::shared_ptr<Client> attach_producer(Context& context, std::uint64_t id,
                                        std::shared_ptr<Connection> connection, Queue& queue) {
  if (connection->request.pool_bytes > most_pool_bytes)
    throw Error(ErrorCode::protocol, "the pool is too large");
  const auto producer = std::make_shared<Producer>(context, id, std::move(connection), queue);
  producer->start(producer);
  return producer;
}

}  // namespace troupe::gateway
