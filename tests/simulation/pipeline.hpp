#pragma once

#include "tests/simulation/programs.hpp"
#include "transport/sim/sim_network.hpp"

namespace troupe::sim {

/// A chain of gateways with its programs. Like a service manager, it replaces whatever dies.
class Pipeline {
 public:
  static constexpr Seconds ack_timeout{0.2};

  explicit Pipeline(World& world);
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
  std::list<Station> stations;
  // The latest life of each program.
  std::vector<Author*> authors;
  std::vector<Worker*> workers;
  std::vector<Reader*> readers;
  /// An author's `close` has just finished.
  Deed on_closed = [] {};

 private:
  void plan_messages();
  void start_gateway(Host& host);
  void supervise();
  void start_author(std::size_t author);
  void start_worker(std::size_t seat);
  void start_reader(std::size_t seat);
  Seconds some_delay();
  template <class Kind, class... Arguments>
  Kind* launch(Seconds delay, Host& host, const Arguments&... arguments);

  World& world_;
  Dice& dice_;
  Directory directory_;
  Habits habits_;
  int stream_ = 0;
  std::vector<std::unique_ptr<Program>> programs_;
};

}  // namespace troupe::sim
