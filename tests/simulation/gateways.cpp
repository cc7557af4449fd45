// Sends messages through a chain of gateways while faults strike.
#include "tests/simulation/pipeline.hpp"
#include "tests/simulation/scenarios.hpp"

namespace troupe::sim {
namespace {

using namespace std::chrono_literals;
using gateway::Request;

// Asks one thing, as `troupe status` and `troupe route` do.
class Operator final : public gateway::Connection {
 public:
  Operator(Station& station, Request wish, bool shows_answer = false)
      : station_(station), shows_answer_(shows_answer) {
    caller.owner = true;
    request = std::move(wish);
  }

  void say(const gateway::Word& word, std::shared_ptr<const Descriptor> /*file*/) override { conclude(word); }
  void ring() override {}
  void conclude(const gateway::Word& word) override {
    if (const auto* fault = std::get_if<Fault>(&word); fault != nullptr && !station_.doomed())
      station_.process.world.fail("an operator was refused: {}", fault->what);
    if (const auto* answer = std::get_if<gateway::Answer>(&word); answer != nullptr && shows_answer_)
      station_.process.world.say("STATUS: {}", answer->text);
  }
  [[nodiscard]] bool ended() const override { return false; }

 private:
  Station& station_;
  bool shows_answer_;
};

class FaultInjector {
 public:
  FaultInjector(World& world, Pipeline& pipeline)
      : world_(world),
        dice_(world.dice),
        pipeline_(pipeline),
        oracle_(pipeline.oracle),
        faults_left_(dice_.pick({0, 1, 2, 2, 3, 3, 5, 8})) {
    // The moment after a close is when a missing sync shows best.
    pipeline.on_closed = [this] {
      if (faults_left_ > 0 && dice_.chance(0.1)) world_.after({}, [this] { cut_power(pipeline_.hosts[0]); });
    };
    schedule();
  }

 private:
  void schedule() {
    if (faults_left_ == 0) return;
    const std::size_t span =
        60 + oracle_.messages.size() * 12 * (pipeline_.hosts.size() + pipeline_.workers.size());
    world_.after_events(dice_.below(dice_.pick({std::size_t{40}, span / 3, span, span})), [this] {
      strike(any_of(pipeline_.hosts));
      --faults_left_;
      schedule();
    });
  }

  template <class Range>
  typename Range::reference any_of(Range& range) {
    return range[dice_.below(range.size())];
  }

  void strike(Host& host) {
    switch (dice_.below(20)) {
      case 0:
      case 1:
      case 2: return now_or_in_commit(host, [this, &host] { cut_power(host); });
      case 3:
      case 4:
      case 5: return now_or_in_commit(host, [this, &host] { kill_gateway(host); });
      case 6: return now_or_in_commit(pipeline_.hosts[0], [this] { kill_gateway_and_author(); });
      case 7: return kill_author();
      case 8:
      case 9: return pipeline_.workers.empty() ? trouble_reader() : kill_worker();
      case 10: return trouble_reader();
      case 11: return fill_disk(host);
      default:
        if (host.station != nullptr) trouble_gateway(host, *host.station);
    }
  }

  void trouble_gateway(Host& host, Station& station) {
    const int id = station.process.id;
    // Past about 3 s, a silent link counts as cut.
    const Seconds duration = dice_.between(0s, dice_.chance(0.2) ? 5s : Seconds(0.1));
    switch (dice_.below(8)) {
      case 0:
      case 1:
        world_.say("FAULT: a connection of process {} is reset", id);
        if (auto pipes = station.process.pipes(); !pipes.empty()) any_of(pipes)->reset();
        return;
      case 2:
        world_.say("FAULT: process {} is cut off for {:.3f} s", id, duration.count());
        return cut_off(station, duration);
      case 3:
        world_.say("FAULT: process {} pauses for {:.3f} s", id, duration.count());
        if (duration > Pipeline::ack_timeout / 2) oracle_.may_repeat = oracle_.may_repeat_after_end = true;
        oracle_.on_trouble(host.config.rank, duration);
        return station.process.pause(duration);
      case 4: return operate(host, station);
      default: return stop_gateway(host, station);
    }
  }

  void now_or_in_commit(Host& host, Deed fault) {
    if (dice_.chance(0.5)) return fault();
    host.fault_in_commit = std::move(fault);
    host.changes_left = dice_.below(10);
  }

  void cut_off(const Station& station, Seconds duration) {
    std::set<int> others;
    for (const Station& other : pipeline_.stations) others.insert(other.process.id);
    world_.partition({station.process.id}, others, duration);
  }

  // Peers hear nothing from a host without power, not even that its connections have closed.
  void cut_power(Host& host) {
    world_.say("FAULT: the host of gateway {} loses power", host.config.name);
    if (host.station != nullptr) cut_off(*host.station, dice_.between(0s, 200ms));
    pipeline_.cut_power(host);
  }

  void kill_gateway(Host& host) {
    if (host.station == nullptr) return;
    world_.say("FAULT: process {} is killed", host.station->process.id);
    host.station->kill();
  }

  // The second death may come before the restart, or before the producer has sent everything again.
  void kill_gateway_and_author() {
    const bool author_first = dice_.chance(0.5);
    Host& host = pipeline_.hosts[0];
    if (author_first) kill_author();
    // A gateway that has lost its disk in a commit cannot go on.
    if (author_first && host.station != nullptr && !host.station->has_lost_disk())
      return world_.after(dice_.between(0s, dice_.pick<Seconds>({5ms, 1.5s})),
                          [this, &host] { kill_gateway(host); });
    kill_gateway(host);
    if (!author_first) world_.after(dice_.between(0s, 120ms), [this] { kill_author(); });
  }

  void stop_gateway(Host& host, Station& station) {
    world_.say("FAULT: process {} is told to stop", station.process.id);
    oracle_.may_repeat = true;
    oracle_.on_trouble(host.config.rank, 2s);
    station.stop(dice_.chance(0.15));
    while (dice_.chance(0.5)) {
      world_.after(dice_.chance(0.3) ? dice_.between(0s, 20ms) : world_.latency(), [this, &host, &station] {
        dice_.chance(0.5) ? station.stop(dice_.chance(0.3)) : operate(host, station);
      });
    }
  }

  void fill_disk(Host& host) {
    if (host.disk_is_full()) return;
    const Seconds duration = dice_.between(0s, 1s);
    world_.say("FAULT: the disk of gateway {} is full for {:.3f} s", host.config.name, duration.count());
    host.disk.capacity = dice_.chance(0.5) ? 0 : host.disk.used() + dice_.below(500);
    oracle_.on_trouble(host.config.rank, duration);
    world_.after(duration, [&host] { host.disk.capacity = UINT64_MAX; });
  }

  void kill_author() {
    world_.say("FAULT: an author is killed");
    any_of(pipeline_.authors)->kill(dice_.chance(0.2));
  }

  void kill_worker() {
    world_.say("FAULT: a worker is killed");
    oracle_.may_repeat = true;
    any_of(pipeline_.workers)->kill(false);
  }

  void trouble_reader() {
    Reader& reader = *any_of(pipeline_.readers);
    world_.say("FAULT: process {} stalls, babbles or dies", reader.process.id);
    oracle_.may_repeat = true;
    if (!dice_.chance(0.3)) return reader.kill(dice_.chance(0.2));
    oracle_.may_repeat_after_end = true;
    reader.process.pause(dice_.between(0s, 3 * Pipeline::ack_timeout));
  }

  // An edit that changes only a depth must harm nothing.
  void operate(const Host& host, Station& station) {
    Request wish;
    if (host.config.rank == 0 && dice_.chance(0.7)) {
      constexpr std::array durabilities{"crash", "power", "none"};
      wish = {
          Request::Kind::change,
          fmt::format(R"({{"remove": {{"queues": ["in"]}}, "add": {{"queues": [{{"name": "in", "depth": {},
                              "producers": {}, "max_deliveries": 0, "durability": "{}"}}]}}}})",
                      dice_.between(1, 9), oracle_.authors,
                      durabilities.at(static_cast<std::size_t>(pipeline_.chain.durability)))};
    }
    world_.say("an operator asks process {} {}", station.process.id, wish.text);
    station.ask(std::make_shared<Operator>(station, wish));
  }

  World& world_;
  Dice& dice_;
  Pipeline& pipeline_;
  Oracle& oracle_;
  int faults_left_;
};

// For a run that is stuck, since the status says what each queue waits for.
void show_status(World& world, Pipeline& pipeline) {
  for (Host& host : pipeline.hosts) {
    if (host.station != nullptr)
      host.station->ask(std::make_shared<Operator>(*host.station, Request(), true));
  }
  world.run_until([] { return false; }, 20ms);
}

}  // namespace

void simulate_gateways(World& world, Plant plant) {
  Pipeline pipeline(world);
  for (Host& host : pipeline.hosts) {
    host.disk.ignores_segment_syncs = plant == Plant::no_segment_sync;
    host.disk.ignores_journal_syncs = plant == Plant::no_journal_sync;
  }
  FaultInjector faults(world, pipeline);
  pipeline.start();
  if (!world.run_until([&] { return pipeline.done(); }, 60s)) {
    if (world.logs() && !world.failure()) show_status(world, pipeline);
    const std::string missing = pipeline.oracle.missing();
    return world.fail("{}", missing.empty() ? "a flush or a close never finished" : missing);
  }
  // A doubled end would come after all else, and a gateway that has restarted holds ends back for a second.
  if (pipeline.stations.size() > pipeline.hosts.size()) world.run_until([] { return false; }, 1.3s);
}

}  // namespace troupe::sim
