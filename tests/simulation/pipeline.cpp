#include "tests/simulation/pipeline.hpp"

namespace troupe::sim {

using namespace std::chrono_literals;

Pipeline::Pipeline(World& world)
    : chain(Chain::improvise(world.dice)), oracle(world, chain), world_(world), dice_(world.dice) {
  plan_messages();
  const std::size_t readers_per_outlet = dice_.pick({1, 1, 2});
  authors.resize(oracle.authors);
  workers.resize(chain.workers.size());
  readers.resize(readers_per_outlet * chain.outlets.size());
  habits_ = {
      .fussy = dice_.chance(0.15), .greedy = dice_.chance(0.15), .pace = dice_.chance(0.3) ? 30ms : 0ms};
  oracle.may_repeat = habits_.fussy;
  oracle.may_repeat_after_end = habits_.greedy;
  oracle.may_reorder = readers_per_outlet > 1 || chain.outlet_policy == gateway::Policy::dynamic;

  chain.configs[0].queues["in"].producers = authors.size();
  for (const std::string& outlet : chain.outlets)
    chain.configs.back().queues[outlet].ack_timeout = ack_timeout;
  directory_.local_medium = Medium::memory;
  for (const gateway::Config& config : chain.configs) {
    hosts.emplace_back(config, dice_.roll());
    directory_.roster.ranks.push_back({.address = {}, .host = dice_.below(2)});
    if (world.logs()) world.say("{}", write_config(config));
  }
}

// The stations go first, since taking one down still uses the directory and its clients' sockets.
Pipeline::~Pipeline() {
  world_.end();
  stations.clear();
}

void Pipeline::plan_messages() {
  oracle.authors = dice_.pick({1, 1, 2, 3});
  oracle.streams = dice_.pick({1, 1, 2, 3});
  const bool long_run = dice_.chance(0.005);
  for (int stream = 0; stream < oracle.streams; ++stream) {
    for (int left = dice_.between(0, (long_run ? 900 : 24) / oracle.streams); left > 0; --left) {
      // A frame holds 256 KiB.
      const int bytes = dice_.below(!long_run && dice_.chance(0.002) ? 600'000 : 200);
      oracle.messages.push_back({.author = dice_.below(oracle.authors),
                                 .stream = stream,
                                 .bytes = static_cast<std::uint32_t>(bytes)});
    }
  }
}

void Pipeline::start() {
  for (std::size_t rank = hosts.size(); rank-- > 0;) start_gateway(hosts[rank]);
  for (std::size_t author = 0; author < authors.size(); ++author) start_author(author);
  supervise();
}

bool Pipeline::done() const {
  const auto serves = [](const Host& host) { return host.station != nullptr && !host.station->doomed(); };
  return stream_ + 1 == oracle.streams && std::ranges::all_of(authors, &Author::finished) &&
         std::ranges::all_of(hosts, serves) && oracle.all_arrived();
}

void Pipeline::start_gateway(Host& host) {
  const auto restart = [this, &host] {
    world_.after(dice_.between(0s, 100ms), [this, &host] { start_gateway(host); });
  };
  Station& station = stations.emplace_back(world_, host);
  if (!station.start(directory_)) return restart();
  host.station = &station;
  station.on_exit = [this, &host, restart](bool clean) {
    host.station = nullptr;
    for (const auto& program : programs_) {
      if (&program->host == &host) program->on_gateway_exit();
    }
    oracle.on_gateway_exit(host.config.rank, clean);
    restart();
  };
}

void Pipeline::cut_power(Host& host) {
  if (host.station != nullptr) host.station->kill();
  for (const auto& program : programs_) {
    if (&program->host == &host) program->kill(false);
  }
  host.disk.cut_power();
}

// A program is replaced only once the gateway has seen it go. Otherwise the gateway would rightly take the
// replacement for a further producer, and wait for one more.
void Pipeline::supervise() {
  const auto is_vacant = [](const Program* program) { return program == nullptr || program->forgotten(); };
  const bool next_stream = stream_ + 1 < oracle.streams && std::ranges::all_of(authors, &Author::finished);
  stream_ += next_stream ? 1 : 0;
  for (std::size_t author = 0; author < authors.size(); ++author) {
    if (next_stream || (!authors[author]->finished() && is_vacant(authors[author]))) start_author(author);
  }
  for (std::size_t seat = 0; seat < workers.size(); ++seat) {
    if (is_vacant(workers[seat])) start_worker(seat);
  }
  for (std::size_t seat = 0; seat < readers.size(); ++seat) {
    if (is_vacant(readers[seat])) start_reader(seat);
  }
  world_.after(dice_.between(0s, 60ms), [this] { supervise(); });
}

// A consumer that comes late finds a backlog on disk.
Seconds Pipeline::some_delay() { return dice_.chance(0.1) ? dice_.between(0s, 1.5s) : world_.latency(); }

template <class Kind, class... Arguments>
Kind* Pipeline::launch(Seconds delay, Host& host, const Arguments&... arguments) {
  auto program = std::make_unique<Kind>(world_, host, oracle, arguments...);
  Kind* const launched = program.get();
  programs_.push_back(std::move(program));
  launched->start(delay);
  return launched;
}

void Pipeline::start_author(std::size_t author) {
  authors[author] = launch<Author>(world_.latency(), hosts[0], static_cast<int>(author), stream_, habits_);
  authors[author]->on_closed = [this] { on_closed(); };
}

void Pipeline::start_worker(std::size_t seat) {
  const Chain::Worker& queues = chain.workers[seat];
  workers[seat] = launch<Worker>(some_delay(), hosts[queues.rank], queues, habits_);
}

void Pipeline::start_reader(std::size_t seat) {
  const auto outlet = static_cast<int>(seat % chain.outlets.size());
  readers[seat] = launch<Reader>(some_delay(), hosts.back(), chain.outlets[outlet], outlet, habits_);
}

}  // namespace troupe::sim
