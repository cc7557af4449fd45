#include "tests/simulation/pipeline.hpp"

namespace troupe::sim {

using namespace std::chrono_literals;

Pipeline::Pipeline(Simulator& simulator)
    : chain(Chain::generate(simulator.rng)),
      oracle(simulator, chain),
      simulator_(simulator),
      rng_(simulator.rng) {
  plan_messages();
  const std::size_t consumers_per_outlet = rng_.pick({1, 1, 2});
  producers.resize(oracle.producers);
  workers.resize(chain.workers.size());
  consumers.resize(consumers_per_outlet * chain.outlets.size());
  behaviour_ = {.rejects_and_retries = rng_.chance(0.15),
                .asks_while_holding = rng_.chance(0.15),
                .max_think_time = rng_.chance(0.3) ? 30ms : 0ms};
  oracle.may_repeat = behaviour_.rejects_and_retries;
  oracle.may_repeat_after_end = behaviour_.asks_while_holding;
  oracle.may_reorder = consumers_per_outlet > 1 || chain.outlet_policy == gateway::GroupPolicy::dynamic;

  chain.configs[0].queues["in"].producers = producers.size();
  for (const std::string& outlet : chain.outlets)
    chain.configs.back().queues[outlet].ack_timeout = ack_timeout;
  directory_.local_medium = Medium::memory;
  directory_.remote_medium = simulator_.rng.pick({Medium::device, Medium::socket});
  for (const gateway::Config& config : chain.configs) {
    hosts.emplace_back(config, rng_.next_u64());
    directory_.roster.ranks.push_back({.address = {}, .host = rng_.below(2)});
    if (simulator.logs()) simulator.log("{}", write_config(config));
  }
}

// Destroy the gateway processes first, because their shutdown still uses the directory and the clients'
// sockets.
Pipeline::~Pipeline() {
  simulator_.end();
  gateway_processes.clear();
}

void Pipeline::plan_messages() {
  oracle.producers = rng_.pick({1, 1, 2, 3});
  oracle.streams = rng_.pick({1, 1, 2, 3});
  const bool long_run = rng_.chance(0.005);
  for (int stream = 0; stream < oracle.streams; ++stream) {
    for (int left = rng_.between(0, (long_run ? 900 : 24) / oracle.streams); left > 0; --left) {
      // Now and then, make a message that may need several of a gateway channel's 256 KiB frames.
      const int bytes = rng_.below(!long_run && rng_.chance(0.002) ? 600'000 : 200);
      oracle.messages.push_back({.producer_index = rng_.below(oracle.producers),
                                 .stream = stream,
                                 .bytes = static_cast<std::uint32_t>(bytes)});
    }
  }
}

void Pipeline::start() {
  for (std::size_t rank = hosts.size(); rank-- > 0;) start_gateway(hosts[rank]);
  for (std::size_t producer_index = 0; producer_index < producers.size(); ++producer_index)
    start_producer(producer_index);
  supervise();
}

bool Pipeline::done() const {
  const auto serves = [](const Host& host) {
    return host.gateway_process != nullptr && !host.gateway_process->terminating();
  };
  return stream_ + 1 == oracle.streams && std::ranges::all_of(producers, &ProducerProgram::finished) &&
         std::ranges::all_of(hosts, serves) && oracle.all_arrived();
}

void Pipeline::start_gateway(Host& host) {
  const auto restart = [this, &host] {
    simulator_.after(rng_.between(0s, 100ms), [this, &host] { start_gateway(host); });
  };
  GatewayProcess& gateway_process = gateway_processes.emplace_back(simulator_, host);
  if (!gateway_process.start(directory_)) return restart();
  host.gateway_process = &gateway_process;
  gateway_process.on_exit = [this, &host, restart](bool clean) {
    host.gateway_process = nullptr;
    for (const auto& program : programs_) {
      if (&program->host == &host) program->on_gateway_exit();
    }
    oracle.on_gateway_exit(host.config.rank, clean);
    restart();
  };
}

void Pipeline::cut_power(Host& host) {
  if (host.gateway_process != nullptr) host.gateway_process->kill();
  for (const auto& program : programs_) {
    if (&program->host == &host) program->kill(false);
  }
  host.disk.cut_power();
}

// Restart a program only after the gateway has noticed its death. Otherwise the gateway would count the
// replacement as an additional producer, and still wait for the dead one to be replaced.
void Pipeline::supervise() {
  const auto is_vacant = [](const ClientProgram* program) {
    return program == nullptr || program->forgotten();
  };
  const bool next_stream =
      stream_ + 1 < oracle.streams && std::ranges::all_of(producers, &ProducerProgram::finished);
  stream_ += next_stream ? 1 : 0;
  for (std::size_t producer_index = 0; producer_index < producers.size(); ++producer_index) {
    if (next_stream || (!producers[producer_index]->finished() && is_vacant(producers[producer_index])))
      start_producer(producer_index);
  }
  for (std::size_t index = 0; index < workers.size(); ++index) {
    if (is_vacant(workers[index])) start_worker(index);
  }
  for (std::size_t index = 0; index < consumers.size(); ++index) {
    if (is_vacant(consumers[index])) start_consumer(index);
  }
  simulator_.after(rng_.between(0s, 60ms), [this] { supervise(); });
}

// Sometimes start a consumer late, so that it finds a backlog on disk.
Seconds Pipeline::random_start_delay() {
  return rng_.chance(0.1) ? rng_.between(0s, 1.5s) : simulator_.latency();
}

template <class Kind, class... Arguments>
Kind* Pipeline::launch(Seconds delay, Host& host, const Arguments&... arguments) {
  auto program = std::make_unique<Kind>(simulator_, host, oracle, arguments...);
  Kind* const launched = program.get();
  programs_.push_back(std::move(program));
  launched->start(delay);
  return launched;
}

void Pipeline::start_producer(std::size_t producer_index) {
  producers[producer_index] = launch<ProducerProgram>(simulator_.latency(), hosts[0],
                                                      static_cast<int>(producer_index), stream_, behaviour_);
  producers[producer_index]->on_closed = [this] { on_closed(); };
}

void Pipeline::start_worker(std::size_t index) {
  const Chain::WorkerQueues& queues = chain.workers[index];
  workers[index] = launch<WorkerProgram>(random_start_delay(), hosts[queues.rank], queues, behaviour_);
}

void Pipeline::start_consumer(std::size_t index) {
  const auto outlet = static_cast<int>(index % chain.outlets.size());
  consumers[index] =
      launch<ConsumerProgram>(random_start_delay(), hosts.back(), chain.outlets[outlet], outlet, behaviour_);
}

}  // namespace troupe::sim
