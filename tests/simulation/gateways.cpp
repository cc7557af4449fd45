// The gateway scenario: sends messages through a chain of gateways, and injects random faults.
#include "tests/simulation/pipeline.hpp"
#include "tests/simulation/scenarios.hpp"

namespace troupe::sim {
namespace {

using namespace std::chrono_literals;
using gateway::Request;

// A client that makes a single request, as `troupe status` and `troupe route` do.
class Operator final : public gateway::Connection {
 public:
  Operator(GatewayProcess& gateway_process, Request operator_request, bool shows_answer = false)
      : gateway_process_(gateway_process), shows_answer_(shows_answer) {
    caller.owner = true;
    request = std::move(operator_request);
  }

  void send(const gateway::ControlMessage& message, std::shared_ptr<const FileDescriptor> /*file*/) override {
    send_last(message);
  }
  void ring_doorbell() override {}
  void send_last(const gateway::ControlMessage& message) override {
    if (const auto* fault = std::get_if<Fault>(&message); fault != nullptr && !gateway_process_.terminating())
      gateway_process_.process.simulator.fail("an operator was refused: {}", fault->what);
    if (const auto* answer = std::get_if<gateway::TextReply>(&message); answer != nullptr && shows_answer_)
      gateway_process_.process.simulator.log("STATUS: {}", answer->text);
  }
  [[nodiscard]] bool ended() const override { return false; }

 private:
  GatewayProcess& gateway_process_;
  bool shows_answer_;
};

// Injects up to eight faults into a pipeline, and tells the oracle what each of them may excuse.
class FaultInjector {
 public:
  FaultInjector(Simulator& simulator, Pipeline& pipeline)
      : simulator_(simulator),
        rng_(simulator.rng),
        pipeline_(pipeline),
        oracle_(pipeline.oracle),
        faults_left_(rng_.pick({0, 1, 2, 2, 3, 3, 5, 8})) {
    // A power cut right after a close is the most likely to expose a missing sync.
    pipeline.on_closed = [this] {
      if (faults_left_ > 0 && rng_.chance(0.1))
        simulator_.after({}, [this] { cut_power(pipeline_.hosts[0]); });
    };
    schedule();
  }

 private:
  void schedule() {
    if (faults_left_ == 0) return;
    const std::size_t span =
        60 + oracle_.messages.size() * 12 * (pipeline_.hosts.size() + pipeline_.workers.size());
    simulator_.after_events(rng_.below(rng_.pick({std::size_t{40}, span / 3, span, span})), [this] {
      inject_random_fault(any_of(pipeline_.hosts));
      --faults_left_;
      schedule();
    });
  }

  template <class Range>
  typename Range::reference any_of(Range& range) {
    return range[rng_.below(range.size())];
  }

  void inject_random_fault(Host& host) {
    switch (rng_.below(20)) {
      case 0:
      case 1:
      case 2: return now_or_in_commit(host, [this, &host] { cut_power(host); });
      case 3:
      case 4:
      case 5: return now_or_in_commit(host, [this, &host] { kill_gateway(host); });
      case 6: return now_or_in_commit(pipeline_.hosts[0], [this] { kill_gateway_and_producer(); });
      case 7: return kill_producer();
      case 8:
      case 9: return pipeline_.workers.empty() ? disturb_consumer() : kill_worker();
      case 10: return disturb_consumer();
      case 11: return fill_disk(host);
      default:
        if (host.gateway_process != nullptr) disturb_gateway(host, *host.gateway_process);
    }
  }

  void disturb_gateway(Host& host, GatewayProcess& gateway_process) {
    const int id = gateway_process.process.id;
    // Sometimes exceed the 3 s or so after which a gateway treats a silent link as broken.
    const Seconds duration = rng_.between(0s, rng_.chance(0.2) ? 5s : Seconds(0.1));
    switch (rng_.below(8)) {
      case 0:
      case 1:
        simulator_.log("FAULT: a connection of process {} is reset", id);
        if (auto pipes = gateway_process.process.pipes(); !pipes.empty()) any_of(pipes)->reset();
        return;
      case 2:
        simulator_.log("FAULT: process {} is cut off for {:.3f} s", id, duration.count());
        return cut_off(gateway_process, duration);
      case 3:
        simulator_.log("FAULT: process {} pauses for {:.3f} s", id, duration.count());
        if (duration > Pipeline::ack_timeout / 2) oracle_.may_repeat = oracle_.may_repeat_after_end = true;
        oracle_.on_sync_delayed(host.config.rank, duration);
        return gateway_process.process.pause(duration);
      case 4: return send_operator_request(host, gateway_process);
      default: return stop_gateway(host, gateway_process);
    }
  }

  void now_or_in_commit(Host& host, Callback fault) {
    if (rng_.chance(0.5)) return fault();
    host.fault_in_commit = std::move(fault);
    host.changes_left = rng_.below(10);
  }

  void cut_off(const GatewayProcess& gateway_process, Seconds duration) {
    std::set<int> others;
    for (const GatewayProcess& other : pipeline_.gateway_processes) others.insert(other.process.id);
    simulator_.partition({gateway_process.process.id}, others, duration);
  }

  // A host without power sends nothing, so its peers do not even see its connections close.
  void cut_power(Host& host) {
    simulator_.log("FAULT: the host of gateway {} loses power", host.config.name);
    if (host.gateway_process != nullptr) cut_off(*host.gateway_process, rng_.between(0s, 200ms));
    pipeline_.cut_power(host);
  }

  void kill_gateway(Host& host) {
    if (host.gateway_process == nullptr) return;
    simulator_.log("FAULT: process {} is killed", host.gateway_process->process.id);
    host.gateway_process->kill();
  }

  // The second death may come before the restart, or before the producer has sent everything again.
  void kill_gateway_and_producer() {
    const bool producer_first = rng_.chance(0.5);
    Host& host = pipeline_.hosts[0];
    if (producer_first) kill_producer();
    // A gateway that has lost its disk in a commit cannot go on.
    if (producer_first && host.gateway_process != nullptr && !host.gateway_process->has_lost_disk())
      return simulator_.after(rng_.between(0s, rng_.pick<Seconds>({5ms, 1.5s})),
                              [this, &host] { kill_gateway(host); });
    kill_gateway(host);
    if (!producer_first) simulator_.after(rng_.between(0s, 120ms), [this] { kill_producer(); });
  }

  void stop_gateway(Host& host, GatewayProcess& gateway_process) {
    simulator_.log("FAULT: process {} is told to stop", gateway_process.process.id);
    oracle_.may_repeat = true;
    oracle_.on_sync_delayed(host.config.rank, 2s);
    gateway_process.stop(rng_.chance(0.15));
    while (rng_.chance(0.5)) {
      simulator_.after(rng_.chance(0.3) ? rng_.between(0s, 20ms) : simulator_.latency(),
                       [this, &host, &gateway_process] {
                         rng_.chance(0.5) ? gateway_process.stop(rng_.chance(0.3))
                                          : send_operator_request(host, gateway_process);
                       });
    }
  }

  void fill_disk(Host& host) {
    if (host.disk_is_full()) return;
    const Seconds duration = rng_.between(0s, 1s);
    simulator_.log("FAULT: the disk of gateway {} is full for {:.3f} s", host.config.name, duration.count());
    host.disk.capacity = rng_.chance(0.5) ? 0 : host.disk.used() + rng_.below(500);
    oracle_.on_sync_delayed(host.config.rank, duration);
    simulator_.after(duration, [&host] { host.disk.capacity = UINT64_MAX; });
  }

  void kill_producer() {
    simulator_.log("FAULT: a producer is killed");
    any_of(pipeline_.producers)->kill(rng_.chance(0.2));
  }

  void kill_worker() {
    simulator_.log("FAULT: a worker is killed");
    oracle_.may_repeat = true;
    any_of(pipeline_.workers)->kill(false);
  }

  void disturb_consumer() {
    ConsumerProgram& reader = *any_of(pipeline_.consumers);
    simulator_.log("FAULT: process {} stalls, corrupts its rings or dies", reader.process.id);
    oracle_.may_repeat = true;
    if (!rng_.chance(0.3)) return reader.kill(rng_.chance(0.2));
    oracle_.may_repeat_after_end = true;
    reader.process.pause(rng_.between(0s, 3 * Pipeline::ack_timeout));
  }

  // Asks for the status, or edits the depth of the queue "in". Neither may affect the messages.
  void send_operator_request(const Host& host, GatewayProcess& gateway_process) {
    Request operator_request;
    if (host.config.rank == 0 && rng_.chance(0.7)) {
      constexpr std::array durabilities{"crash", "power", "none"};
      operator_request = {
          Request::Kind::change,
          fmt::format(R"({{"remove": {{"queues": ["in"]}}, "add": {{"queues": [{{"name": "in", "depth": {},
                              "producers": {}, "max_deliveries": 0, "durability": "{}"}}]}}}})",
                      rng_.between(1, 9), oracle_.producers,
                      durabilities.at(static_cast<std::size_t>(pipeline_.chain.durability)))};
    }
    simulator_.log("an operator asks process {} {}", gateway_process.process.id, operator_request.text);
    gateway_process.ask(std::make_shared<Operator>(gateway_process, operator_request));
  }

  Simulator& simulator_;
  Rng& rng_;
  Pipeline& pipeline_;
  Oracle& oracle_;
  int faults_left_;
};

// Logs each gateway's status, which shows what the queues of a stuck run are waiting for.
void show_status(Simulator& simulator, Pipeline& pipeline) {
  for (Host& host : pipeline.hosts) {
    if (host.gateway_process != nullptr)
      host.gateway_process->ask(std::make_shared<Operator>(*host.gateway_process, Request(), true));
  }
  simulator.run_until([] { return false; }, 20ms);
}

}  // namespace

void simulate_gateways(Simulator& simulator, PlantedBug planted_bug) {
  Pipeline pipeline(simulator);
  for (Host& host : pipeline.hosts) {
    host.disk.ignores_segment_syncs = planted_bug == PlantedBug::no_segment_sync;
    host.disk.ignores_journal_syncs = planted_bug == PlantedBug::no_journal_sync;
  }
  FaultInjector faults(simulator, pipeline);
  pipeline.start();
  if (!simulator.run_until([&] { return pipeline.done(); }, 60s)) {
    if (simulator.logs() && !simulator.failure()) show_status(simulator, pipeline);
    const std::string missing = pipeline.oracle.missing();
    return simulator.fail("{}", missing.empty() ? "a flush or a close never finished" : missing);
  }
  // Run a little longer after a restart, to catch a duplicate end of stream. A restarted gateway holds ends
  // back for a second, so the duplicate would arrive last.
  if (pipeline.gateway_processes.size() > pipeline.hosts.size())
    simulator.run_until([] { return false; }, 1.3s);
}

}  // namespace troupe::sim
