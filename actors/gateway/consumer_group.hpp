// A queue's consumers: who gets the next message, when a stream has ended for each, and what becomes of a
// message that comes back.
#pragma once

#include "actors/gateway/store.hpp"

namespace troupe::gateway {

class ConsumerGroup final : public Router {
 public:
  ConsumerGroup(Context& context, std::shared_ptr<Store> store, const Destination& feeders);

  void add(const ActorRef<Destination>& consumer);
  void remove(const Destination& consumer);
  /// Null discards them.
  void send_dead_letters_to(const ActorRef<Destination>& queue);
  [[nodiscard]] std::size_t dying() const { return dying_->size(); }
  void close();

  /// To the front of the queue, or to the dead letters if `counts` and that was its last chance.
  void take_back(Entry entry, bool counts);
  /// Its last consumer is leaving, and gives back a message from before an end that it was told. `latest`
  /// says that it was told none since.
  void take_back_end(bool latest);
  void bury(Entry entry);

  bool choose(const Entry& entry, Destination* same, Selection& selection) override;
  End meet_end() override;
  std::span<const ActorRef<Destination>> take_end() override;
  [[nodiscard]] Blame blame(const Destination* awaited) const override;

 private:
  Context& context_;
  std::shared_ptr<Store> store_;
  const Destination& feeders_;
  std::shared_ptr<Store> dying_;
  /// Made for the first dead letter.
  ActorRef<Source> bearer_;
  ActorRef<Destination> graveyard_;
  /// Of the end that is at the queue's front.
  std::set<const Destination*> told_;
  bool ever_told_ = false;
};

}  // namespace troupe::gateway
