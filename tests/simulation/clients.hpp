// Simulated producers and consumers. They write and read the real rings, in place of the public API.
#pragma once

#include "tests/simulation/station.hpp"
#include "transport/clients/rings.hpp"

namespace troupe::sim {

/// One message, from its producer's first try to its end.
struct Dossier {
  int author = 0;
  std::uint32_t bytes = 0;
  /// By outlet.
  std::array<int, 2> deliveries{};
  std::array<bool, 2> acknowledged{};
  bool rejected = false;
  /// Its producer has heard what became of it.
  bool settled = false;
  /// Its producer died, after the gateway had admitted it.
  bool orphaned = false;
};

/// What the clients of one run have seen, and what the faults so far leave of the gateways' promises.
struct Registry {
  [[nodiscard]] bool handled(const Dossier& message) const;

  std::vector<Dossier> messages;
  std::size_t outlets = 1;
  bool broadcasts = false;
  bool may_repeat = false;
  bool may_reorder = false;
  /// Once a client or a gateway has been replaced, there may be more streams than one.
  bool one_stream = true;
  /// By outlet and author, the last message that arrived for the first time.
  std::map<std::pair<int, int>, std::uint32_t> latest{};
};

/// A client's process and its socket, which the gateway holds the other end of.
class Client : public gateway::Connection, public std::enable_shared_from_this<Client> {
 public:
  Client(Station& its_station, Registry& registry, std::size_t pool_bytes);

  void connect() { station.ask(shared_from_this()); }
  /// It does no more, and the gateway learns so.
  void quit();
  /// Its gateway has gone.
  void disconnect() { process.die(false); }
  [[nodiscard]] bool active() const { return !process.dead(); }
  /// Writes a count that no ring can have.
  void babble();

  Station& station;
  Process& process;

 protected:
  virtual void hear(const gateway::Word& word, const std::shared_ptr<const Descriptor>& file) = 0;
  virtual void work() = 0;

  static gateway::Publication open(const Descriptor& file, std::size_t pool_bytes);
  /// After it has published.
  template <class Rings>
  void ring_if_asleep(Rings& rings) {
    if (rings.must_wake()) station.process.after(world_.reaction(), [] {});
  }

  World& world_;
  Registry& registry_;
  gateway::Publication own_;
  gateway::Publication board_;

 private:
  void say(const gateway::Word& word, std::shared_ptr<const Descriptor> file) override;
  void ring() override { process.wake(); }
  void conclude(const gateway::Word& word) override { say(word, nullptr); }
  [[nodiscard]] bool ended() const override { return ended_; }
  void listen();

  std::deque<std::pair<gateway::Word, std::shared_ptr<const Descriptor>>> words_;
  bool ended_ = false;
};

/// Sends those of its author's messages that are not settled, and then the end of the stream.
class Producer final : public Client {
 public:
  Producer(Station& its_station, Registry& registry, int author);

  /// If `raving`, its last message lies outside its pool.
  void crash(bool raving);
  /// Its flush has finished.
  [[nodiscard]] bool done() const {
    return rings_ && rings_->taken() > backlog_.size() && settled_ == backlog_.size();
  }

 private:
  void hear(const gateway::Word& word, const std::shared_ptr<const Descriptor>& file) override;
  void work() override;
  void send_next();
  void obey(const gateway::Report& report);

  /// Numbers of messages. A message's ticket is its place here.
  std::vector<std::uint32_t> backlog_;
  std::vector<gateway::MessageDescriptor> sent_;
  std::size_t settled_ = 0;
  std::size_t lines_used_ = 0;
  int burst_;
  mutable std::optional<gateway::Rings<gateway::MessageDescriptor, gateway::Report>> rings_;
};

class Consumer final : public Client {
 public:
  /// One that is `fussy` rejects some messages, and asks to get some again.
  Consumer(Station& its_station, Registry& registry, const std::string& queue, int outlet, bool fussy);

  /// It has had an end, and holds nothing.
  [[nodiscard]] bool done() const { return ends_ > 0 && held_.empty(); }

 private:
  void hear(const gateway::Word& word, const std::shared_ptr<const Descriptor>& file) override;
  void work() override;
  void receive(const gateway::MessageDescriptor& descriptor);
  void answer();
  void check_payload(const gateway::MessageDescriptor& descriptor) const;

  int outlet_;
  bool fussy_;
  int ends_ = 0;
  std::map<std::uint32_t, gateway::Publication> pools_;
  std::deque<gateway::MessageDescriptor> held_;
  std::optional<gateway::Rings<gateway::Ack, gateway::MessageDescriptor>> rings_;
};

}  // namespace troupe::sim
