// The three kinds of program around a chain of gateways. Each tells the oracle what it does and sees.
#pragma once

#include "tests/simulation/consumer.hpp"
#include "tests/simulation/producer.hpp"

namespace troupe::sim {

/// How the programs of one run behave.
struct Behaviour {
  /// Consumers reject some messages, and ask to get some again.
  bool rejects_and_retries = false;
  /// Consumers ask for more while they hold messages.
  bool asks_while_holding = false;
  /// Each message takes a program up to this much longer. Snapshots then come while messages are under way,
  /// which they seldom do in a quick run.
  Seconds max_think_time{0};
};

/// Sends those of one author's messages of one stream that no predecessor has posted. It then ends the stream
/// and closes, as `troupe queue put` does.
class ProducerProgram final : public ClientProgram {
 public:
  ProducerProgram(Simulator& its_simulator, Host& its_host, Oracle& oracle, int producer_index, int stream,
                  Behaviour behaviour);

  /// Its end of the stream is stored, so it needs no replacement.
  [[nodiscard]] bool finished() const { return finished_; }
  Callback on_closed;

 private:
  Task run() override;
  Task reopen();
  Task close();
  Task flush();
  void observe() override;
  void on_death(bool corrupting) override;
  void expect_sync();

  Oracle& oracle_;
  int producer_index_;
  int stream_;
  Behaviour behaviour_;
  Producer* producer_ = nullptr;
  /// The messages that this producer has posted.
  std::vector<std::uint32_t> numbers_;
  // How many of them the oracle knows to be so.
  std::size_t sent_ = 0;
  std::size_t synced_ = 0;
  std::size_t flushed_ = 0;
  int connections_ = 0;
  bool finished_ = false;
};

/// Sends each job on as its result, and then acknowledges it. It passes each end on.
class WorkerProgram final : public ClientProgram {
 public:
  WorkerProgram(Simulator& its_simulator, Host& its_host, Oracle& oracle, Chain::WorkerQueues queues,
                Behaviour behaviour);

 private:
  Task run() override;
  Task do_job(Delivery job);

  Oracle& oracle_;
  Chain::WorkerQueues queues_;
  Behaviour behaviour_;
  Consumer* consumer_ = nullptr;
  Producer* producer_ = nullptr;
};

/// Consumes from one of the chain's outlets.
class ConsumerProgram final : public ClientProgram {
 public:
  ConsumerProgram(Simulator& its_simulator, Host& its_host, Oracle& oracle, std::string queue, int outlet,
                  Behaviour behaviour);

 private:
  Task run() override;
  void receive(Delivery delivery);
  void answer_one();

  Oracle& oracle_;
  std::string queue_;
  int outlet_;
  Behaviour behaviour_;
  Consumer* consumer_ = nullptr;
  std::vector<Delivery> held_;
  /// The stream that it is in, once it has seen anything.
  std::optional<int> stream_;
};

}  // namespace troupe::sim
