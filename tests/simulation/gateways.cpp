// Sends messages through a chain of gateways while faults strike, and replaces whatever dies.
#include "tests/simulation/chain.hpp"
#include "tests/simulation/clients.hpp"
#include "tests/simulation/scenarios.hpp"

namespace troupe::sim {
namespace {

using namespace std::chrono_literals;
using gateway::Request;

constexpr Seconds ack_timeout{0.2};

// Asks one thing, as `troupe status` and `troupe route` do.
class Operator final : public gateway::Connection {
 public:
  Operator(Station& station, Request wish) : station_(station) {
    caller.owner = true;
    request = std::move(wish);
  }

  void say(const gateway::Word& word, std::shared_ptr<const Descriptor> /*file*/) override { conclude(word); }
  void ring() override {}
  void conclude(const gateway::Word& word) override {
    if (const auto* fault = std::get_if<Fault>(&word); fault != nullptr && !station_.doomed())
      station_.process.world.fail("an operator was refused: {}", fault->what);
  }
  [[nodiscard]] bool ended() const override { return false; }

 private:
  Station& station_;
};

class Pipeline {
 public:
  explicit Pipeline(World& world) : world_(world), dice_(world.dice), chain_(Chain::improvise(dice_)) {
    const int authors = dice_.pick({1, 1, 2, 3});
    const bool long_run = dice_.chance(0.01);
    for (int left = long_run ? 700 : dice_.between(0, 24); left > 0; --left) {
      // A frame holds 256 KiB.
      const int bytes = dice_.below(!long_run && dice_.chance(0.004) ? 600'000 : 200);
      registry_.messages.push_back(
          {.author = dice_.below(authors), .bytes = static_cast<std::uint32_t>(bytes)});
    }
    producers_.resize(authors);
    crew_size_ = dice_.pick({1, 1, 2});
    consumers_.resize(crew_size_ * chain_.outlets.size());
    fussy_ = dice_.chance(0.15);
    registry_.outlets = chain_.outlets.size();
    registry_.broadcasts = chain_.broadcasts;
    registry_.may_repeat = fussy_;
    registry_.may_reorder = crew_size_ > 1;

    chain_.configs[0].queues["in"].producers = authors;
    for (const std::string& outlet : chain_.outlets)
      chain_.configs.back().queues[outlet].ack_timeout = ack_timeout;
    directory_.local_medium = Medium::memory;
    for (const gateway::Config& config : chain_.configs) {
      directory_.roster.ranks.push_back({.address = {}, .host = dice_.below(2)});
      if (world.logs()) world.say("{}", write_config(config));
    }
    serving_.resize(chain_.configs.size());
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() { world_.end(); }

  void run() {
    for (std::size_t rank = serving_.size(); rank-- > 0;) start(rank);
    faults_left_ = dice_.pick({0, 1, 1, 2, 2, 3, 5});
    schedule_fault();
    if (world_.run_until([this] { return done(); }, 30s)) return;
    for (std::size_t number = 0; number < registry_.messages.size(); ++number) {
      if (!accounted_for(registry_.messages[number])) world_.fail("message {} is lost or stuck", number);
    }
    world_.fail("a producer's flush never finished, or a consumer never got the end");
  }

 private:
  [[nodiscard]] bool accounted_for(const Dossier& message) const {
    return message.orphaned ? orphans_lost_ || registry_.handled(message) : message.settled;
  }

  [[nodiscard]] bool done() const {
    const auto finished = [](const auto& client) { return client && client->active() && client->done(); };
    const auto serves = [](const Station* station) { return station != nullptr && !station->doomed(); };
    return std::ranges::all_of(producers_, finished) && std::ranges::all_of(serving_, serves) &&
           (!ends_arrive_ || std::ranges::all_of(consumers_, finished)) &&
           std::ranges::all_of(registry_.messages,
                               [&](const Dossier& message) { return accounted_for(message); });
  }

  void start(std::size_t rank) {
    Station& station = stations_.emplace_back(world_, directory_, chain_.configs[rank]);
    serving_[rank] = &station;
    station.on_exit = [this, &station, rank] {
      for (const auto& client : clients_) {
        if (&client->station == &station) client->disconnect();
      }
      serving_[rank] = nullptr;
      world_.after(dice_.between(0s, 100ms), [this, rank] { start(rank); });
    };
    for (std::size_t author = 0; rank == 0 && author < producers_.size(); ++author)
      add_producer(station, author);
    for (std::size_t seat = 0; rank + 1 == serving_.size() && seat < consumers_.size(); ++seat)
      add_consumer(station, seat);
  }

  template <class Kind>
  std::shared_ptr<Kind> connected(std::shared_ptr<Kind> client) {
    clients_.push_back(client);
    client->connect();
    return client;
  }
  void add_producer(Station& station, std::size_t author) {
    producers_[author] = connected(std::make_shared<Producer>(station, registry_, static_cast<int>(author)));
  }
  void add_consumer(Station& station, std::size_t seat) {
    const auto outlet = static_cast<int>(seat / crew_size_);
    consumers_[seat] =
        connected(std::make_shared<Consumer>(station, registry_, chain_.outlets[outlet], outlet, fussy_));
  }

  void schedule_fault() {
    if (faults_left_-- == 0) return;
    const std::size_t span = 20 + registry_.messages.size() * 4 * serving_.size();
    world_.after_events(dice_.below(dice_.pick({std::size_t{20}, span, span})), [this] {
      if (Station* const station = serving_[dice_.below(serving_.size())]) strike(*station);
      schedule_fault();
    });
  }

  void strike(Station& station) {
    const int id = station.process.id;
    // Past about 3 s, a silent link counts as cut.
    const Seconds duration = dice_.between(0s, dice_.chance(0.2) ? 5s : Seconds(0.1));
    switch (dice_.below(12)) {
      case 0:
      case 1:
      case 2:
        world_.say("FAULT: a connection of process {} is reset", id);
        if (const auto pipes = station.process.pipes(); !pipes.empty())
          pipes[dice_.below(pipes.size())]->reset();
        return;
      case 3: {
        world_.say("FAULT: process {} is cut off for {:.3f} s", id, duration.count());
        std::set<int> others;
        for (const Station& other : stations_) others.insert(other.process.id);
        return world_.partition({id}, others, duration);
      }
      case 4:
        world_.say("FAULT: process {} pauses for {:.3f} s", id, duration.count());
        registry_.may_repeat = registry_.may_repeat || duration > ack_timeout / 2;
        return station.process.pause(duration);
      case 5:
      case 6:
      case 7: return end_gateway(station);
      case 8:
      case 9: return trouble_consumer(dice_.below(consumers_.size()));
      case 10: return trouble_producer(dice_.below(producers_.size()));
      default: return operate(station);
    }
  }

  void end_gateway(Station& station) {
    const bool kills = dice_.chance(0.5);
    world_.say("FAULT: process {} is {}", station.process.id, kills ? "killed" : "told to stop");
    registry_.may_repeat = true;
    // A message that is sent again may take another way.
    registry_.may_reorder =
        registry_.may_reorder || chain_.merges || (chain_.outlets.size() > 1 && !chain_.broadcasts);
    registry_.one_stream = ends_arrive_ = false;
    orphans_lost_ = orphans_lost_ || &station == serving_[0];
    if (kills) return station.kill();
    station.stop(dice_.chance(0.15));
    while (dice_.chance(0.5)) {
      world_.after(dice_.chance(0.3) ? dice_.between(0s, 20ms) : world_.latency(), [this, &station] {
        dice_.chance(0.5) ? station.stop(dice_.chance(0.3)) : operate(station);
      });
    }
  }

  void trouble_consumer(std::size_t seat) {
    Consumer& consumer = *consumers_[seat];
    if (!consumer.active()) return;
    world_.say("FAULT: the consumer of process {} stalls, babbles or dies", consumer.process.id);
    registry_.may_repeat = true;
    if (dice_.chance(0.3)) return consumer.process.pause(dice_.between(0s, 3 * ack_timeout));
    dice_.chance(0.2) ? consumer.babble() : consumer.quit();
    // The gateway may not have seen it go when its successor comes.
    registry_.may_reorder = registry_.may_reorder || dice_.chance(0.3);
    registry_.one_stream = false;
    world_.after(registry_.may_reorder ? Seconds(0) : 10ms, [this, &consumer, seat] {
      if (!consumer.station.process.dead()) add_consumer(consumer.station, seat);
    });
  }

  void trouble_producer(std::size_t author) {
    Producer& producer = *producers_[author];
    if (!producer.active()) return;
    world_.say("FAULT: the producer of process {} babbles or dies", producer.process.id);
    registry_.may_repeat = registry_.may_reorder = true;
    registry_.one_stream = ends_arrive_ = false;
    orphans_lost_ = orphans_lost_ || producer.station.doomed();
    dice_.chance(0.2) ? producer.babble() : producer.crash(dice_.chance(0.3));
    add_producer(producer.station, author);
  }

  // An edit that changes only a depth must harm nothing.
  void operate(Station& station) {
    Request wish;
    if (&station == serving_[0] && dice_.chance(0.7)) {
      wish = {
          Request::Kind::change,
          fmt::format(R"({{"remove": {{"queues": ["in"]}}, "add": {{"queues": [{{"name": "in", "depth": {},
                          "producers": {}, "max_deliveries": 0}}]}}}})",
                      dice_.between(1, 9), producers_.size())};
    }
    world_.say("an operator asks process {} {}", station.process.id, wish.text);
    station.ask(std::make_shared<Operator>(station, wish));
  }

  World& world_;
  Dice& dice_;
  Chain chain_;
  Directory directory_;
  Registry registry_;
  std::size_t crew_size_ = 1;
  bool fussy_ = false;
  int faults_left_ = 0;
  bool orphans_lost_ = false;
  /// A successor is not sent an end that has passed, and a new producer begins another stream.
  bool ends_arrive_ = true;

  std::vector<std::shared_ptr<Client>> clients_;
  std::vector<std::shared_ptr<Producer>> producers_;
  std::vector<std::shared_ptr<Consumer>> consumers_;
  std::list<Station> stations_;
  /// By rank; null between two lives.
  std::vector<Station*> serving_;
};

}  // namespace

void simulate_gateways(World& world) { Pipeline(world).run(); }

}  // namespace troupe::sim
