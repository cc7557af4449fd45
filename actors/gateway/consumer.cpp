// A consumer's ring, as the outlet of its destination, and the messages that it has yet to answer.
#include <fmt/core.h>

#include <numeric>
#include <unordered_set>

#include "actors/gateway/client.hpp"
#include "transport/clients/rings.hpp"
#include "transport/clients/tickets.hpp"

namespace troupe::gateway {
namespace {

class Consumer final : public Client,
                       public Outlet,
                       public PoolReader,
                       public std::enable_shared_from_this<Consumer> {
 public:
  Consumer(Context& context, std::uint64_t number, std::shared_ptr<Connection> connection, Queue& queue)
      : Client(context, number, std::move(connection), queue),
        theirs_(Publication::open(std::move(connection_->memory), 0)),
        rings_(board_.memory.get(), theirs_.memory.get()),
        store_(*queue.store),
        prefetch_(request().prefetch) {
    theirs_.file = nullptr;
  }

  void start() {
    destination_ = context_.loop.spawn<Destination>(context_, title(), shared_from_this());
    queue_.consumers->add(destination_);
    count_as_fit(true);
    enter();
  }

  bool has_room(std::size_t /*bytes*/) override {
    return held_ < std::max(prefetch_, store_.config.batch_count) && overdue_ == 0 && !gone() &&
           rings_.can_write();
  }
  std::size_t places() override {
    return has_room(0)
               ? std::min<std::size_t>(std::max(prefetch_, store_.config.batch_count) - held_, rings_.room())
               : 0;
  }
  bool has_room_for_end() override { return rings_.can_write(); }

  void take(Entry entry) override {
    if (entry.is_end()) {
      ++ends_;
      rings_.write({.flags = MessageDescriptor::ends_stream});
      return;
    }
    Pool& pool = entry.pool();
    if (pool.id != last_pool_) introduce(pool);
    const std::uint32_t ticket = holds_.issue();
    Hold& hold = holds_[ticket];
    hold.position = rings_.written();
    hold.ends_before = ends_;
    hold.overdue = false;
    MessageDescriptor& descriptor = rings_.write(entry.descriptor());
    descriptor.pool = pool.id;
    descriptor.ticket = ticket;
    descriptor.deliveries = static_cast<std::uint8_t>(std::min(entry.deliveries + 1, UINT8_MAX));
    descriptor.flags = entry.flags;
    hold.entry = std::move(entry);
    ++held_;
    ++store_.unacknowledged;
  }

  [[gnu::flatten]] void take_run(std::span<Entry> run) override {
    for (Entry& entry : run) take(std::move(entry));
  }

  void publish() override {
    if (std::exchange(published_, rings_.written()) == rings_.written()) return;
    rings_.publish_written();
    if (rings_.must_wake()) connection_->ring();
  }

  [[nodiscard]] std::size_t load() const override { return held_; }
  [[nodiscard]] Blame blame() const override {
    return {nullptr, fmt::format("{} holds {} {} messages", title(), held_,
                                 overdue_ > 0 ? "overdue" : "unacknowledged")};
  }

  bool attend() override {
    const bool ended = connection_->ended();
    const std::uint64_t answers = rings_.unread();
    for (std::uint64_t i = 0; i < answers; ++i, rings_.pop()) obey(rings_.front());
    if (ended) {
      leave();
    } else if (answers > 0) {
      silent_since_.reset();
      count_as_fit(overdue_ == 0);
      destination_->note_room();
      store_.publish();
    }
    return ended || answers > 0;
  }

  void tick(Clock::time_point now) override {
    rings_.own().beat.fetch_add(1, std::memory_order_relaxed);
    // Reading the ends of streams makes room too, and rings no bell.
    if (held_ == 0 && published_ - last_taken_ >= ring_slots / 2) store_.publish();
    last_taken_ = rings_.taken();
    if (held_ == overdue_) return;
    if (!silent_since_) silent_since_ = now;
    if (now - *silent_since_ < store_.config.ack_timeout) return;
    log(LogLevel::warn, fmt::format("{} has answered nothing for {} s, so its messages go to others", title(),
                                    store_.config.ack_timeout.count()));
    give_back_all();
    count_as_fit(false);
  }

  void forget_pool(std::uint32_t pool) override {
    if (pools_.erase(pool) > 0 && !gone()) connection_->say(PoolGone{pool}, nullptr);
  }

  void arm() override { rings_.arm(); }
  void disarm() override { rings_.disarm(); }
  [[nodiscard]] Standing standing() const override {
    return {name_of(destination_->state()), held_, acknowledged_};
  }

 private:
  struct Hold {
    /// An end, where it is unused.
    Entry entry;
    std::uint64_t position = 0;
    std::uint32_t ends_before = 0;
    /// It has been given to others, and is kept only so that its bytes stay as they are.
    bool overdue = false;
  };

  [[gnu::noinline]] void introduce(Pool& pool) {
    last_pool_ = pool.id;
    if (!pools_.insert(pool.id).second) return;
    pool.add_reader(weak_from_this());
    connection_->say(NewPool{pool.id, pool.memory.pool_bytes}, pool.memory.file);
  }

  void obey(const Ack& answer) {
    if (!holds_.ever_issued(answer.ticket) || holds_[answer.ticket].entry.is_end() ||
        answer.kind > Ack::retry)
      throw Error(ErrorCode::protocol, "it answered a message that it does not hold");
    Hold& hold = holds_[answer.ticket];
    Entry entry = std::move(hold.entry);
    holds_.take_back(answer.ticket);
    --held_;
    --(hold.overdue ? overdue_ : store_.unacknowledged);
    if (hold.overdue) return;
    if (answer.kind == Ack::ack) {
      entry.finish(Fate::acknowledged);
      ++acknowledged_;
    } else if (answer.kind == Ack::reject) {
      queue_.consumers->bury(std::move(entry));
    } else {
      queue_.consumers->take_back(std::move(entry), true);
    }
  }

  // A message that was only prefetched has done no harm, so it keeps all its chances.
  void give_back_all() {
    std::vector<Hold*> open;
    for (Hold& hold : holds_) {
      if (!hold.entry.is_end() && !hold.overdue) open.push_back(&hold);
    }
    std::ranges::sort(open, std::greater(), &Hold::position);
    const std::uint64_t received = rings_.taken();
    // Where other consumers stay, they are in the next stream already.
    const bool returns_ends = gone() && queue_.consumers->members.size() == 1;
    for (std::uint32_t ends = ends_; Hold * hold : open) {
      if (returns_ends && hold->ends_before != ends) queue_.consumers->take_back_end(ends == ends_);
      ends = hold->ends_before;
      Entry twin = hold->entry.share();
      hold->entry.settle(Fate::acknowledged);
      hold->overdue = true;
      queue_.consumers->take_back(std::move(twin), hold->position < received);
    }
    overdue_ += open.size();
    store_.unacknowledged -= open.size();
  }

  void count_as_fit(bool fit) {
    if (std::exchange(fit_, fit) == fit) return;
    store_.fit_consumers += fit ? 1 : -1;
    if (fit) {
      context_.loop.tell(*destination_, Recover{});
      queue_.destination->note_room();
    } else {
      context_.loop.tell(*destination_, Fail{});
    }
  }

  void part() override {
    give_back_all();
    holds_ = {};
    count_as_fit(false);
    queue_.consumers->remove(*destination_);
    context_.loop.tell(*std::exchange(destination_, nullptr), Close{});
  }

  Publication theirs_;
  Rings<MessageDescriptor, Ack> rings_;
  Store& store_;
  std::size_t prefetch_;
  ActorRef<Destination> destination_;
  Tickets<Hold> holds_;
  std::size_t held_ = 0;
  std::uint32_t ends_ = 0;
  std::size_t overdue_ = 0;
  bool fit_ = false;
  std::optional<Clock::time_point> silent_since_;
  std::uint64_t published_ = 0;
  std::uint64_t last_taken_ = 0;
  std::uint64_t acknowledged_ = 0;
  std::unordered_set<std::uint32_t> pools_;
  std::uint32_t last_pool_ = 0;
};

}  // namespace

std::shared_ptr<Client> attach_consumer(Context& context, std::uint64_t id,
                                        std::shared_ptr<Connection> connection, Queue& queue) {
  const int prefetch = connection->request.prefetch;
  if (prefetch < 1 || prefetch > most_prefetch) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("prefetch is {}, but must be from 1 to {}", prefetch, most_prefetch));
  }
  if (queue.store->routed) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("a route takes the messages of {}, so it can have no consumer", queue.store->title));
  }
  const auto consumer = std::make_shared<Consumer>(context, id, std::move(connection), queue);
  consumer->start();
  return consumer;
}

}  // namespace troupe::gateway
