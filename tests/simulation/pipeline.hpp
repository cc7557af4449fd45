// All the processes of one simulated run of gateways (message brokers). The gateways form a chain. Producers
// send to the first, workers may turn each message into a result on the way, and consumers read from the
// last. The oracle is told what each client sends and receives, and checks the delivery guarantees.
#pragma once

#include "tests/simulation/programs.hpp"
#include "transport/sim/sim_network.hpp"

namespace troupe::sim {

/// Makes a random chain of gateways, with its producers, workers and consumers. Like a service manager, it
/// restarts any process that dies. gateways.cpp injects the faults.
class Pipeline {
 public:
  /// How long a consumer may hold a message unacknowledged before the gateway delivers it again.
  static constexpr Seconds ack_timeout{0.2};

  explicit Pipeline(Simulator& simulator);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  void start();
  /// Whether every producer has finished, every gateway is running, and everything has arrived.
  [[nodiscard]] bool done() const;
  /// Kills the host's gateway and clients together. The disk may lose whatever was not synced.
  void cut_power(Host& host);

  Chain chain;
  Oracle oracle;
  /// One machine for each gateway, in the chain's order.
  std::deque<Host> hosts;
  /// Every gateway process that was ever started, including those that have exited.
  std::list<GatewayProcess> gateway_processes;
  // The most recent process of each program.
  std::vector<ProducerProgram*> producers;
  std::vector<WorkerProgram*> workers;
  std::vector<ConsumerProgram*> consumers;
  /// Called when a producer program has finished its last `close`.
  Callback on_closed = [] {};

 private:
  /// Chooses the run's messages at random, and enters them in the oracle.
  void plan_messages();
  void start_gateway(Host& host);
  void supervise();
  void start_producer(std::size_t producer_index);
  void start_worker(std::size_t index);
  void start_consumer(std::size_t index);
  Seconds random_start_delay();
  template <class Kind, class... Arguments>
  Kind* launch(Seconds delay, Host& host, const Arguments&... arguments);

  Simulator& simulator_;
  Rng& rng_;
  NetworkDirectory directory_;
  Behaviour behaviour_;
  /// The index of the stream (a run of messages with an end marker) that the producers are sending.
  int stream_ = 0;
  std::vector<std::unique_ptr<ClientProgram>> programs_;
};

}  // namespace troupe::sim
