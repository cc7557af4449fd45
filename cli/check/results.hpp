// What `troupe check` has measured, as plain data. Times are in seconds, and rates in bytes a second. A
// figure that was not measured is 0.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <troupe/detail/pairwise_job.hpp>
#include <vector>

namespace troupe::cli {

using detail::LinkStatus;

/// How the test of a pair ended at one of its hosts. The later ones say more about the cause.
enum class TestOutcome : std::uint8_t {
  passed,
  /// The other host gave up first, and its report says why.
  peer_gave_up,
  no_connection,
  connection_broke,
  ping_stalled,
  send_stalled,
  receive_stalled,
  wrong_data,
};

/// One host's account of the test of a pair.
struct EndReport {
  TestOutcome outcome = TestOutcome::passed;
  /// The reason that the library gave for a failure, if any.
  std::string error{};
  double latency = 0;
  double send_rate = 0;
  /// The time of the slowest message that this host sent, if that was far longer than planned.
  double stall = 0;
  std::vector<LinkStatus> links{};
};

struct CheckedHost {
  /// No two hosts have the same name.
  std::string name;
  /// The rank that tests for this host.
  int rank = 0;
  /// Why rank 0 has no contact with the host, or empty.
  std::string error{};
};

struct PairResult {
  /// Indexes into `CheckResults::hosts`, the lower first.
  std::array<int, 2> hosts{};
  std::array<EndReport, 2> ends{};

  [[nodiscard]] bool is_broken() const;
  /// "verbs" if an RDMA link is up, and otherwise "tcp". Empty if no link is up.
  [[nodiscard]] std::string transport() const;
  /// The links that carry the traffic, as the host at that end sees them.
  [[nodiscard]] std::vector<LinkStatus> links_in_use(int end) const;
  /// The smallest MTU that either end reports for a link in use.
  [[nodiscard]] int mtu() const;
  [[nodiscard]] double latency() const;
  /// The rate of the slower direction.
  [[nodiscard]] double bandwidth() const;
};

struct CheckResults {
  std::vector<CheckedHost> hosts;
  /// A pair is missing if rank 0 had lost contact with one of its hosts.
  std::vector<PairResult> pairs;

  [[nodiscard]] std::size_t possible_pairs() const { return hosts.size() * (hosts.size() - 1) / 2; }
  [[nodiscard]] const std::string& name_of(const PairResult& pair, int end) const {
    return hosts.at(pair.hosts.at(end)).name;
  }
};

/// Adds the rank to each name that several hosts have, as containers and cloned machines do.
void make_names_distinct(std::vector<CheckedHost>& hosts);

/// The value that `share` of the measured values do not exceed, such as 0.5 for the median. Zeros are left
/// out, and the result is 0 if there is no other value.
double quantile(std::vector<double> values, double share);

}  // namespace troupe::cli
