// Keeps a Connection (connection/connection.hpp) supplied with RDMA streams. The two processes offer each
// other their ports, and one of them, the leader, opens and tests queue pairs between the best. It replaces
// any that break. The links on the connection see only a delay. fsm/rdma_tables.hpp has the states, and
// messages/rdma.hpp the messages, which travel on the connection itself.
#pragma once

#include "fsm/rdma_tables.hpp"
#include "messages/stopwatch.hpp"
#include "transport/verbs/device_set.hpp"
#include "transport/verbs/path_log.hpp"
#include "transport/verbs/queue_pair_stream.hpp"

namespace troupe::verbs {

/// It must be owned by a shared_ptr, and only the thread that is running the event loop may call it.
class RdmaSupervisor final : public Connection::RdmaHandler,
                             public DeviceSet::Observer,
                             public std::enable_shared_from_this<RdmaSupervisor> {
 public:
  struct Options {
    /// The two ends' ranks in the whole job.
    int rank = 0;
    int peer = 0;
    RankPlace place{};
    VerbsSettings settings{};
    Seconds peer_timeout = never;
    /// Whether the connection must end if TCP has had to stand in for the whole peer timeout.
    bool is_required = false;
    /// Shared by all supervisors of the process.
    std::shared_ptr<PortWarnings> warnings = std::make_shared<PortWarnings>();
  };

  /// Returns the connection's supervisor, and makes it if there is none. `devices` must be open.
  static std::shared_ptr<RdmaSupervisor> of(asio::io_context& io, Connection& connection,
                                            const std::shared_ptr<DeviceSet>& devices,
                                            const Options& options);
  /// Only `of` calls this.
  RdmaSupervisor(asio::io_context& io, Connection& connection, std::shared_ptr<DeviceSet> devices,
                 Options options);

  /// Starts the search for ports, unless it has been started. The peer must have made its own supervisor.
  void start();
  /// Waits for the end of the search. Throws ChannelEnded if the connection ends first.
  Async<> await_search();
  /// Throws the error of a search that has failed.
  void require_available() const;
  /// Treats a failed search as an outage, which TCP bridges for up to the peer timeout.
  void insist();
  [[nodiscard]] const std::shared_ptr<RegionTable>& regions() const { return regions_; }

  // What fsm::Machine requires of its owner, for both tables.
  [[nodiscard]] bool holds(fsm::RdmaSession::Guard guard) const;
  [[nodiscard]] bool holds(fsm::QueuePair::Guard /*leads*/) const { return leads(); }
  [[nodiscard]] std::string name() const;
  static void trace(const auto& /*row*/) {}

 private:
  using State = fsm::RdmaSession::State;
  using Event = fsm::RdmaSession::Event;

  struct Pair {
    [[nodiscard]] bool is_in(fsm::QueuePair::State state) const { return machine.state() == state; }

    std::uint16_t number = 0;
    PortPair ports;
    fsm::QueuePairMachine machine{};
    std::shared_ptr<QueuePair> queue_pair{};
    /// Null unless it is a stream of the connection.
    std::shared_ptr<QueuePairStream> stream{};
  };
  using PairRef = std::shared_ptr<Pair>;

  void on_message(const RdmaMessage& message) override;
  void on_stream_lost(const PacketStream& stream) override;
  void on_tick() override;
  void on_abandoned() override;
  [[nodiscard]] std::vector<PathStatus> status() const override;
  void on_ports_changed() override;

  [[nodiscard]] bool leads() const;
  [[nodiscard]] bool is_running() const;
  void fire(Event event);
  /// Runs `body` from the event loop, and ends the connection if it throws.
  void guarded(const std::function<void()>& body);

  /// Sends nothing if the offer is the same as the last.
  void send_offer();
  /// Closes the queue pairs whose ports are no longer on offer, and ranks those that are.
  void on_offers_changed();
  /// Does what is due: the leader opens and closes queue pairs, and either end times an outage.
  void maintain();
  /// Returns when the next plan is due.
  Clock::time_point follow_plan();
  void give_up(const Error& cause);

  void request(const PortPair& ports);
  void on_request(const PairRequested& request);
  /// Makes this end of a queue pair. Returns null, and has closed it, if that fails.
  PairRef create(std::uint16_t number, const PortPair& ports);
  void on_described(const PairRef& pair, const QueuePairInfo& peer_info);
  Async<> connect_and_test(PairRef pair, QueuePairInfo peer_info);
  void attach(Pair& pair);
  void on_passed(const PairRef& pair);
  /// Says why a stream has failed, as far as this end can tell.
  [[nodiscard]] std::string cause_of_loss(const Pair& pair, const std::string& failure) const;
  /// Closes the queue pair after a failure, and tells the peer unless it has reported that failure itself.
  void fail(const PairRef& pair, const std::string& cause, bool tells_peer = true);
  fsm::QueuePair::Action close(const PairRef& pair);
  [[nodiscard]] PairRef find(std::uint16_t number) const;
  /// A copy, so that the caller may close some.
  [[nodiscard]] std::vector<PairRef> all_pairs() const { return pairs_; }

  asio::io_context& io_;
  /// Null in the state `ended`.
  Connection* connection_;
  std::shared_ptr<DeviceSet> devices_;
  Options options_;
  std::shared_ptr<RegionTable> regions_;
  /// The devices with which `regions_` registers.
  std::map<std::string, std::shared_ptr<Device>> devices_in_use_;
  fsm::RdmaSessionMachine machine_;
  std::uint64_t tie_breaker_;
  /// Each is empty until it has been sent.
  std::optional<PortOffer> own_offer_;
  std::optional<PortsOffered> peer_offer_;
  PairPlanner planner_;
  PathLog log_;
  std::vector<PairRef> pairs_;
  std::uint16_t last_number_ = 0;
  /// Why the search has failed.
  std::optional<Error> failure_;
  /// Cancelled when the state `searching` is left.
  asio::steady_timer searched_;
  asio::steady_timer timer_;
  Stopwatch outage_time_;
};

}  // namespace troupe::verbs
