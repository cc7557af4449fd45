// One host's side of the test of a pair: the latency, and then the bandwidth in each direction.
#pragma once

#include <functional>
#include <span>

#include "cli/check/results.hpp"

namespace troupe::cli {

struct TestLimits {
  /// For how long each direction's bandwidth is measured.
  Seconds duration{0.5};
  /// How long a connection or a message may take before the pair counts as broken.
  Seconds timeout{5};

  /// A time that no test exceeds while both its hosts run.
  [[nodiscard]] Seconds longest_test() const;
};

/// Holds the buffers, so that a host fills them and faults them in once for all its tests.
class PairTester {
 public:
  /// The data comes from `seed`, which must be the same at both hosts.
  explicit PairTester(TestLimits limits, std::uint64_t seed = 0);

  /// Both hosts call this at about the same time. `connect` gives their communicator of two ranks, and
  /// `links` describes the links between them. A failure is part of the report, and is not thrown.
  EndReport test(const std::function<Communicator()>& connect,
                 const std::function<std::vector<LinkStatus>()>& links);

 private:
  class Exchange;

  void measure(Exchange& exchange, EndReport& report);
  void send_batches(Exchange& exchange, Seconds round_trip, EndReport& report) const;
  void receive_batches(Exchange& exchange);
  [[nodiscard]] std::span<const std::uint64_t> batch_data(std::size_t batch, std::size_t words) const;

  TestLimits limits_;
  std::vector<std::uint64_t> pattern_;
  std::vector<std::uint64_t> received_;
};

/// Says why a call on a pair's communicator failed. The error's own text calls the hosts rank 0 and rank 1,
/// which would mislead.
std::string reason_of(const Error& error);

}  // namespace troupe::cli
