// Seeded random graphs with tight bounds and unreliable consumers. None may stall or lose a message.
#include <atomic>
#include <random>
#include <set>

#include "tests/api/gateway/support.hpp"

namespace troupe::test {
namespace {

// Routes lead only to queues with higher numbers, so there is no cycle.
class RandomGraph {
 public:
  static constexpr std::size_t size = 9;

  explicit RandomGraph(unsigned seed) : random_(seed) {
    for (std::size_t queue = 0; queue < size; ++queue) add_queue(queue);
    for (std::size_t queue = 0; queue < size; ++queue) {
      if (queue + 2 >= size || (queue > 0 && below(5) == 0)) {
        sinks.push_back(queue);
      } else if (below(3) == 0 && queue + 3 < size) {
        const std::string merge = add_group({queue, queue + 1}, "'gap_timeout': '1ms', 'depth': 3");
        add_routes(merge, ++queue);
      } else {
        add_routes(quoted(queue), queue);
      }
    }
  }

  [[nodiscard]] std::string keys() const {
    return "'queues': [{'name': 'dead-letters', 'when_full': 'overwrite'}" + queues_ + "], 'groups': [" +
           groups_.substr(groups_.empty() ? 0 : 1) + "], 'routes': [" + routes_.substr(1) + "]";
  }

  std::vector<std::size_t> sinks;
  std::set<std::size_t> fed;

 private:
  static std::string quoted(std::size_t queue) { return "'" + std::to_string(queue) + "'"; }
  std::size_t below(std::size_t bound) { return random_() % bound; }

  void add_queue(std::size_t queue) {
    const std::size_t depth = 1 + below(6);
    queues_ += ", {'max_deliveries': 0, 'name': " + quoted(queue) + ", 'depth': " + std::to_string(depth);
    if (below(3) == 0) queues_ += ", 'max_bytes': " + std::to_string(200 + below(300));
    if (below(3) == 0) queues_ += ", 'batch': {'count': " + std::to_string(1 + below(depth)) + "}";
    queues_ += "}";
  }

  std::string add_group(const std::set<std::size_t>& members, const std::string& settings) {
    std::string name = "'g" + std::to_string(++group_count_) + "'";
    std::string list;
    for (const std::size_t member : members) list += "," + quoted(member);
    groups_ += ",{'name': " + name + ", 'members': [" + list.substr(1) + "], " + settings + "}";
    return name;
  }

  void add_routes(const std::string& from, std::size_t after) {
    constexpr std::array policies{"'hash'", "'broadcast'", "'dynamic'"};
    for (std::size_t left = 1 + below(2); left > 0; --left) {
      const std::size_t later = size - after - 1;
      const std::set targets{after + 1 + below(later), after + 1 + below(later)};
      fed.insert(targets.begin(), targets.end());
      const std::string to = targets.size() == 1
                                 ? quoted(*targets.begin())
                                 : add_group(targets, std::string("'policy': ") + policies.at(below(3)));
      routes_ += ",{'from': " + from;
      routes_ += ", 'to': " + to + "}";
    }
  }

  std::mt19937 random_;
  std::string queues_, groups_, routes_;
  int group_count_ = 0;
};

constexpr Number each = 150;
using Seen = std::array<std::atomic<bool>, RandomGraph::size * each + 1>;

// A consumer that now and then drops a message, rejects one, or is replaced. Each consumer of a queue stops
// once either has received the end, because a replacement that started after the end would wait for the next
// stream.
void consume_unreliably(const Gateway& gateway, const std::string& queue, unsigned seed, Seen& seen,
                        std::atomic<bool>& ended) {
  std::mt19937 random(seed);
  while (!ended) {
    Consumer consumer = gateway.consumer(queue, {.prefetch = static_cast<int>(1 + random() % 5)});
    for (auto luck = 1UL; luck != 0 && !ended;) {
      Future<Message> coming = consumer.receive({.timeout = hang_limit});
      while (!ended && !coming.wait_for(Seconds(0.005))) {
      }
      if (!coming.ready()) return;
      Message message = coming.get();
      if (message.end_of_stream()) ended = true;
      if (message.end_of_stream()) return;
      luck = random() % 100;
      if (luck >= 5) seen.at(number_in(message)) = true;
      if (luck >= 10) message.ack();
      if (luck >= 5) message.reject();
    }
  }
}

using Graphs = ModeTest;
TROUPE_IN_BOTH_DISPATCH_MODES(Graphs);

TEST_P(Graphs, DeliverEverythingAndEnd) {
  for (unsigned seed = 1; seed <= scaled(25U) && !HasFailure(); ++seed) {
    const RandomGraph graph(seed);
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + graph.keys());
    const LocalGateway gateway(graph.keys());
    std::vector<std::pair<Number, Producer>> producers;
    for (std::size_t queue = 0; queue < RandomGraph::size; ++queue) {
      if (!graph.fed.contains(queue))
        producers.emplace_back(queue * each, gateway.producer(std::to_string(queue)));
    }
    Seen seen{};
    std::array<std::atomic<bool>, RandomGraph::size> ended{};
    const std::size_t consumers = 2 * graph.sinks.size();
    in_threads(static_cast<int>(consumers + producers.size()), [&](std::size_t role) {
      if (role < consumers) {
        consume_unreliably(gateway, std::to_string(graph.sinks[role / 2]),
                           seed * 100 + static_cast<unsigned>(role), seen, ended.at(role / 2));
        return;
      }
      auto& [base, producer] = producers[role - consumers];
      for (const Number number : numbers(base + 1, base + each))
        send(producer, number, {}, 16 + number * 37 % 180).detach(0);
      finish(producer.end());
      const Numbers counts = fates(producer);
      EXPECT_EQ(counts[0] + counts[1], each);
    });
    EXPECT_EQ(std::count(seen.begin(), seen.end(), true), producers.size() * each) << gateway.status();
  }
}

}  // namespace
}  // namespace troupe::test
