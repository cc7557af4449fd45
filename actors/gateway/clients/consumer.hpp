// A consumer's ring, as the outlet of its destination, and the messages that it has yet to answer.
#pragma once

#include <unordered_set>

#include "actors/gateway/clients/client.hpp"
#include "transport/clients/handle_table.hpp"
#include "transport/clients/rings.hpp"

namespace troupe::gateway {

class Consumer final : public Client,
                       public Outlet,
                       public EntryHolder,
                       public PoolReader,
                       public std::enable_shared_from_this<Consumer> {
 public:
  using End = fsm::StreamEnd::State;

  Consumer(Graph& graph, std::uint64_t number, std::shared_ptr<Connection> connection, Queue& its_queue);
  void start();

  [[nodiscard]] const ActorRef<Destination>& destination() const { return destination_; }
  /// The messages that nobody else has been given.
  [[nodiscard]] std::size_t unanswered() const { return held_ - overdue_ - settled_; }
  [[nodiscard]] bool overdue() const { return overdue_ > 0; }
  /// Its program has received all that it was sent, and has asked for more.
  [[nodiscard]] bool asks() const { return asking_ == rings_.written() + 1; }
  [[nodiscard]] bool idle() const { return asks() && held_ == 0; }
  /// Its program has called `receive`. A recall reads the ring too, so what it gave back does not count.
  [[nodiscard]] bool started() const {
    return asking_ > 0 || rings_.other().read.load(std::memory_order_relaxed) > unread_;
  }
  [[nodiscard]] bool holds_transaction(std::uint64_t transaction);
  [[nodiscard]] End end() const { return end_.state(); }

  /// It gets no more until its program has taken the end and asks again.
  void send_end(std::uint64_t identity, bool incomplete);
  /// Asks for the messages that it has only prefetched, if it has any.
  void recall();
  /// Another consumer's late acknowledgement has settled this message. False if it does not hold it.
  bool settle(std::uint64_t serial);
  /// While a merge waits for another worker, this one gets no more.
  void set_throttled(bool throttled);
  /// An empty text says that no producer is missing.
  void report_loss(const std::string& text, Seconds patience, Clock::time_point now);

  bool has_room(std::size_t /*bytes*/) override { return places() > 0; }
  std::size_t places() override;
  void take(Entry entry) override;
  void take_run(std::span<Entry> run) override;
  void publish() override;
  [[nodiscard]] std::size_t load() const override { return held_; }
  [[nodiscard]] BlockedBy blame() const override;

  [[nodiscard]] bool gone() const override { return detached_; }
  bool poll() override;
  void tick(Clock::time_point now) override;
  void arm() override { rings_.arm(); }
  void disarm() override { rings_.disarm(); }
  [[nodiscard]] Summary summary() const override {
    return {overdue() ? "overdue" : "", held_, acknowledged_};
  }

  void for_each_held(const QueueStore& store, const Visit& visit) override;
  void forget_pool(std::uint32_t pool) override;

  // For the state machine.
  [[nodiscard]] static bool holds(fsm::StreamEnd::Guard /*always*/) { return true; }
  [[nodiscard]] std::string name() const { return title(); }
  void trace(const fsm::Row<fsm::StreamEnd>& row) const {
    if (context_.loop.tracing() && row.from != row.to) log_transition(*this, row);
  }

 private:
  struct Hold {
    /// Unless it is open, the entry is a view that only keeps the bytes as they are.
    enum class State : std::uint8_t { unused, open, overdue, settled };

    Entry entry;
    std::uint64_t position = 0;
    State state = State::unused;
    bool in_batch = false;
  };

  void introduce(Pool& pool);
  void describe_dead_letter(const Entry& entry);
  void apply(const Ack& answer);
  void give_back_all(DeadLetter::Reason reason);
  void count_as_fit(bool fit);
  void part() override;

  SingleWriterMemory theirs_;
  Rings<MessageDescriptor, Ack> rings_;
  QueueStore& store_;
  ConsumerGroup& group_;
  std::size_t prefetch_;
  ActorRef<Destination> destination_;

  HandleTable<Hold> holds_;
  std::size_t held_ = 0;
  std::size_t overdue_ = 0;
  std::size_t settled_ = 0;
  std::uint64_t acknowledged_ = 0;
  /// The messages that it has given back unseen.
  std::uint64_t unread_ = 0;
  bool has_answered_ = false;
  /// Its process also produces, so an acknowledgement may follow a result.
  bool is_worker_ = false;
  bool batch_goes_on_ = false;
  std::uint64_t published_ = 0;
  std::uint64_t asking_ = 0;

  fsm::StreamEndMachine end_;
  bool detached_ = false;
  bool fit_ = false;
  bool recalled_ = false;
  bool throttled_ = false;
  std::optional<Clock::time_point> silent_since_;
  std::uint64_t extensions_ = 0;
  Seconds extension_{0};
  ProducerLost loss_;
  Clock::time_point loss_since_;

  std::unordered_set<std::uint32_t> pools_;
  std::uint32_t last_pool_ = 0;
  std::unordered_set<std::uint32_t> queue_names_;
};

}  // namespace troupe::gateway
