#include "cli/check/pair_tester.hpp"

#include <algorithm>
#include <thread>

#include "messages/clock.hpp"
#include "messages/hash.hpp"

namespace troupe::cli {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);
// The first batch is larger than any MTU, so it shows whether full packets get through.
constexpr std::size_t min_batch_words = (std::size_t{128} << 10) / word_bytes;
constexpr std::size_t max_batch_words = (std::size_t{32} << 20) / word_bytes;
constexpr std::size_t pattern_offsets = 512;
// A long path needs many round trips to reach its rate, and gets up to this much time for them.
constexpr Seconds max_ramp_time{10};
// A connection takes at least a second to move its data off a link that has stopped delivering.
constexpr Seconds min_stall{0.75};
constexpr Seconds max_port_search = detail::PairwiseJob::max_port_search;

struct TestFailure {
  TestOutcome outcome;
};

struct Batch {
  std::size_t words;
  Seconds time;
};

// The small batches of the start show a shaper's burst or TCP's slow start, and not the link's rate.
double rate_of(const std::vector<Batch>& batches) {
  const std::size_t largest = std::ranges::max(batches, {}, &Batch::words).words;
  Batch total{0, {}};
  for (const Batch& batch : batches) {
    if (2 * batch.words >= largest) total = {total.words + batch.words, total.time + batch.time};
  }
  return static_cast<double>(total.words * word_bytes) / total.time.count();
}

}  // namespace

// Blocking messages to the other host, each with a time limit.
class PairTester::Exchange {
 public:
  Exchange(Communicator pair, Seconds limit) : pair_(std::move(pair)), limit_(limit) {}

  [[nodiscard]] bool is_first() const { return pair_.rank() == 0; }
  void abort() { pair_.abort(); }

  void send(std::span<const std::uint64_t> words) { finish(pair_.send(words, 1 - pair_.rank())); }
  std::size_t receive(std::span<std::uint64_t> words) {
    return finish(pair_.recv(words, 1 - pair_.rank())).count;
  }
  void send_word(std::uint64_t word = 0) { send({&word, 1}); }
  std::uint64_t receive_word() {
    std::uint64_t word = 0;
    receive({&word, 1});
    return word;
  }

  /// Exchanges the first messages, which open the links. They may take longer while `is_searching` holds.
  void open(const std::function<bool()>& is_searching) {
    const std::uint64_t sent = 0;
    std::uint64_t received = 0;
    auto sending = pair_.send(std::span(&sent, 1), 1 - pair_.rank());
    auto receiving = pair_.recv(std::span(&received, 1), 1 - pair_.rank());
    const auto deadline = Clock::now() + max_port_search;
    while (!receiving.wait_for(Seconds(0.25)) && is_searching() && Clock::now() < deadline) {
    }
    finish(std::move(receiving));
    finish(std::move(sending));
  }

  /// What it means if the next messages run out of time.
  TestOutcome if_stalled = TestOutcome::ping_stalled;

 private:
  // A call's own timeout would wait for the peer to explain itself, and a receive's ends once it has matched.
  template <class T>
  T finish(Future<T> call) {
    if (call.wait_for(limit_)) return call.get();
    abort();
    try {
      call.get();
    } catch (const Error&) {
      throw TestFailure{if_stalled};
    }
    throw TestFailure{if_stalled};
  }

  Communicator pair_;
  Seconds limit_;
};

Seconds TestLimits::longest_test() const {
  return max_port_search + 2 * max_ramp_time + 16 * (duration + timeout);
}

PairTester::PairTester(TestLimits limits, std::uint64_t seed)
    : limits_(limits), pattern_(max_batch_words + pattern_offsets), received_(max_batch_words) {
  for (std::uint64_t& word : pattern_) word = mix64(seed += golden_gamma);
}

EndReport PairTester::test(const std::function<Communicator()>& connect,
                           const std::function<std::vector<LinkStatus>()>& links) {
  EndReport report;
  std::optional<Exchange> exchange;
  try {
    exchange.emplace(connect(), limits_.timeout + limits_.duration);
    const auto has_rdma_link = [&](std::string_view state) {
      return std::ranges::any_of(
          links(), [&](const LinkStatus& link) { return link.transport == "verbs" && link.state == state; });
    };
    exchange->open(
        [&] { return !has_rdma_link("up") && (has_rdma_link("opening") || has_rdma_link("down")); });
    // A link that is still on trial would be missing from both the measurement and the report.
    for (const auto deadline = Clock::now() + limits_.timeout;
         has_rdma_link("opening") && Clock::now() < deadline;)
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    measure(*exchange, report);
    // Neither host leaves until both have looked, since leaving may close the links.
    report.links = links();
    exchange->if_stalled = TestOutcome::ping_stalled;
    exchange->send_word();
    exchange->receive_word();
    return report;
  } catch (const TestFailure& failure) {
    report.outcome = failure.outcome;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::aborted) {
      report.outcome = TestOutcome::peer_gave_up;
    } else {
      report.outcome = exchange ? TestOutcome::connection_broke : TestOutcome::no_connection;
      report.error = reason_of(error);
    }
  }
  report.links = links();
  if (exchange) exchange->abort();
  return report;
}

void PairTester::measure(Exchange& exchange, EndReport& report) {
  constexpr std::size_t min_pings = 5;
  constexpr std::size_t max_pings = 1000;
  // A ping is the word 0. Any other word ends the pings, and gives their round trip in nanoseconds.
  std::uint64_t nanoseconds = 0;
  if (exchange.is_first()) {
    std::vector<double> times;
    const auto start = Clock::now();
    while (times.size() < min_pings ||
           (times.size() < max_pings && Clock::now() - start < limits_.duration / 4)) {
      const auto sent = Clock::now();
      exchange.send_word();
      exchange.receive_word();
      times.push_back(std::chrono::duration<double, std::nano>(Clock::now() - sent).count());
    }
    nanoseconds = static_cast<std::uint64_t>(std::max(quantile(times, 0.5), 1.0));
    exchange.send_word(nanoseconds);
  } else {
    while ((nanoseconds = exchange.receive_word()) == 0) exchange.send_word();
  }
  const Seconds round_trip(static_cast<double>(nanoseconds) / 1e9);
  report.latency = round_trip.count() / 2;

  if (!exchange.is_first()) receive_batches(exchange);
  send_batches(exchange, round_trip, report);
  if (exchange.is_first()) receive_batches(exchange);
}

// Each batch is sized from the time of the one before, so a slow link takes no longer than a fast one.
void PairTester::send_batches(Exchange& exchange, Seconds round_trip, EndReport& report) const {
  constexpr double max_growth = 4;
  exchange.if_stalled = TestOutcome::send_stalled;
  const Seconds duration = std::max(limits_.duration, std::min(50 * round_trip, max_ramp_time));
  const Seconds batch_time = std::min(duration / 4, (limits_.timeout + limits_.duration) / 4);
  std::vector<Batch> batches;
  std::size_t words = min_batch_words;
  const auto start = Clock::now();
  do {
    exchange.receive_word();
    const auto sent = Clock::now();
    exchange.send(batch_data(batches.size(), words));
    exchange.receive_word();
    const Seconds took = Clock::now() - sent;
    if (took > 2 * batch_time + min_stall) report.stall = std::max(report.stall, took.count());
    // The way there and the acknowledgement's way back are latency, and not bandwidth.
    batches.push_back({words, std::max(took - round_trip, took / 2)});
    const double wanted = static_cast<double>(words) * std::min(batch_time / took, max_growth);
    words = std::clamp(static_cast<std::size_t>(wanted), min_batch_words, max_batch_words);
  } while (Clock::now() - start < duration);
  exchange.receive_word();
  exchange.send({});
  report.send_rate = rate_of(batches);
}

// The receiver says when it is ready, and again when a batch has arrived. It compares the data after that, so
// that the comparison does not count against a link that is faster than it.
void PairTester::receive_batches(Exchange& exchange) {
  exchange.if_stalled = TestOutcome::receive_stalled;
  for (std::size_t batch = 0;; ++batch) {
    exchange.send_word();
    const std::size_t words = exchange.receive(received_);
    if (words == 0) return;
    exchange.send_word();
    if (!std::ranges::equal(batch_data(batch, words), std::span(received_).first(words)))
      throw TestFailure{TestOutcome::wrong_data};
  }
}

// Successive batches differ in every word, so that what is left of one cannot pass for the next.
std::span<const std::uint64_t> PairTester::batch_data(std::size_t batch, std::size_t words) const {
  return std::span(pattern_).subspan(batch % pattern_offsets, words);
}

std::string reason_of(const Error& error) {
  constexpr std::string_view dial_failure = "cannot reach rank ";
  std::string text = error.what();
  const std::size_t colon = text.find(": ", text.find(dial_failure));
  if (colon != std::string::npos) return text.substr(colon + 2);
  switch (error.code()) {
    case ErrorCode::timeout: return "no answer in time";
    case ErrorCode::peer_lost: return "the process has died or left";
    case ErrorCode::peer_silent: return "the process is frozen or cut off";
    default: return text;
  }
}

}  // namespace troupe::cli
