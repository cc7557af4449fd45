#pragma once

#include "tests/simulation/programs.hpp"
#include "transport/sim/sim_network.hpp"

namespace troupe::sim {

/// A chain of gateways with its programs. Like a service manager, it replaces whatever dies.
class Pipeline {
 public:
  static constexpr Seconds ack_timeout{0.2};

  explicit Pipeline(Simulator& simulator);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  void start();
  [[nodiscard]] bool done() const;
  /// The gateway and its clients die together, and the disk forgets what was not synced.
  void cut_power(Host& host);

  Chain chain;
  Oracle oracle;
  /// By rank.
  std::deque<Host> hosts;
  /// Every life of every gateway.
  std::list<GatewayProcess> gateway_processes;
  // The latest life of each program.
  std::vector<ProducerProgram*> producers;
  std::vector<WorkerProgram*> workers;
  std::vector<ConsumerProgram*> consumers;
  /// An author's `close` has just finished.
  Callback on_closed = [] {};

 private:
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
  int stream_ = 0;
  std::vector<std::unique_ptr<ClientProgram>> programs_;
};

}  // namespace troupe::sim
