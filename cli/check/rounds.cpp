#include "cli/check/rounds.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "cli/check/control_link.hpp"
#include "cli/check/schedule.hpp"
#include "cli/output.hpp"
#include "cli/text.hpp"
#include "messages/json_fields.hpp"

namespace troupe::detail {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LinkStatus, transport, interface, local_address, remote_address, state,
                                   mtu)
}

namespace troupe::cli {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EndReport, outcome, error, latency, send_rate, stall, links)

namespace {

using detail::PairwiseJob;

// An operator waits for the answer, so a host that never joins is named sooner than in an ordinary job.
constexpr Seconds join_timeout{60};
// In place of a peer's rank, tells a host that there are no more tests.
constexpr int no_more_tests = -1;

std::string own_host_name() {
  std::array<char, 256> name{};
  checked(gethostname(name.data(), name.size() - 1), "read this host's name");
  return name.data();
}

EndReport test_with(PairTester& tester, const PairwiseJob& job, int peer, Seconds timeout) {
  return tester.test([&] { return job.connect(peer, timeout); }, [&] { return job.links_to(peer); });
}

// The part of every host but rank 0's. Its waits need no limit, because heartbeats show whether rank 0 lives.
void follow_orders(const PairwiseJob& control_job, Seconds timeout) {
  ControlLink link(control_job.connect(0, timeout));
  link.send(own_host_name(), never);
  const nlohmann::json plan = link.receive(never);
  const TestLimits limits{Seconds(plan.at("duration").get<double>()),
                          Seconds(plan.at("timeout").get<double>())};
  PairTester tester(limits);
  const PairwiseJob job = control_job.rejoin(plan.at("rank"), plan.at("size"));
  for (int peer = link.receive(never); peer != no_more_tests; peer = link.receive(never))
    link.send(test_with(tester, job, peer, limits.timeout), never);
}

// Rank 0's part. It drops a host that stops answering, and goes on with the others.
class CheckCoordinator {
 public:
  CheckCoordinator(const PairwiseJob& control_job, const TestLimits& limits)
      : control_job_(control_job), limits_(limits) {}

  CheckResults run() {
    greet_hosts();
    if (members_.size() > 1) run_tests();
    std::ranges::sort(results_.pairs, {}, &PairResult::hosts);
    return std::move(results_);
  }

 private:
  // All hosts are greeted at once, or those that answer would give up while rank 0 waits for one that does
  // not.
  void greet_hosts() {
    for (const int rank : control_job_.host_leaders())
      results_.hosts.push_back({rank == 0 ? own_host_name() : control_job_.address_of(rank), rank});
    links_.resize(results_.hosts.size());
    std::vector<std::future<void>> greetings;
    for (int host = 1; host < std::ssize(links_); ++host)
      greetings.push_back(std::async(std::launch::async, &CheckCoordinator::greet, this, host));
    for (std::future<void>& greeting : greetings) greeting.get();
    for (int host = 0; host < std::ssize(links_); ++host) {
      if (is_in_contact(host)) members_.push_back(host);
    }
    make_names_distinct(results_.hosts);
  }

  void greet(int host) {
    constexpr std::size_t max_name_length = 64;
    CheckedHost& checked_host = results_.hosts[host];
    talk_to(host, [&](std::optional<ControlLink>& link) {
      link.emplace(control_job_.connect(checked_host.rank, limits_.timeout));
      checked_host.name = clipped(link->receive(limits_.timeout), max_name_length);
    });
  }

  void run_tests() {
    const auto size = static_cast<int>(members_.size());
    print_diagnostic(fmt::format("testing {} in {}", counted(members_.size() * (size - 1) / 2, "pair"),
                                 counted(round_count(size), "round")));
    for (int rank = 1; rank < size; ++rank) {
      order(rank, {{"rank", rank},
                   {"size", size},
                   {"duration", limits_.duration.count()},
                   {"timeout", limits_.timeout.count()}});
    }
    PairTester tester(limits_);
    const PairwiseJob job = join_for_tests();
    for (int round = 0; round < round_count(size); ++round)
      run_round(tester, job, pairs_in_round(size, round));
    for (int rank = 1; rank < size; ++rank) order(rank, no_more_tests);
  }

  // The second job has one rank for each host, so the ranks that its errors name need translating.
  [[nodiscard]] PairwiseJob join_for_tests() const {
    try {
      return control_job_.rejoin(0, static_cast<int>(members_.size()));
    } catch (const Error& error) {
      std::string text = error.what();
      for (const int rank : error.culprits())
        text += fmt::format(" (rank {} stands for {})", rank, results_.hosts[members_.at(rank)].name);
      throw Error(error.code(), printable(text));
    }
  }

  void run_round(PairTester& tester, const PairwiseJob& job, std::vector<std::pair<int, int>> pairs) {
    const auto has_lost_host = [&](const std::pair<int, int>& pair) {
      return !is_in_contact(members_[pair.first]) || !is_in_contact(members_[pair.second]);
    };
    std::erase_if(pairs, has_lost_host);
    for (const auto& [first, second] : pairs) {
      if (first != 0) order(first, second);
      order(second, first);
    }
    // Rank 0's own pair comes first, so it does not keep its peer waiting.
    for (const auto& [first, second] : pairs) {
      PairResult pair{{members_[first], members_[second]}};
      pair.ends[0] = first == 0 ? test_with(tester, job, second, limits_.timeout) : report_of(first);
      pair.ends[1] = report_of(second);
      if (!has_lost_host({first, second})) results_.pairs.push_back(std::move(pair));
    }
  }

  void order(int rank, const nlohmann::json& message) {
    talk_to(members_[rank], [&](std::optional<ControlLink>& link) { link->send(message, limits_.timeout); });
  }

  EndReport report_of(int rank) {
    EndReport report;
    talk_to(members_[rank],
            [&](std::optional<ControlLink>& link) { link->receive(limits_.longest_test()).get_to(report); });
    return report;
  }

  [[nodiscard]] bool is_in_contact(int host) const { return results_.hosts[host].error.empty(); }

  template <class Talk>
  void talk_to(int host, Talk talk) {
    if (!is_in_contact(host)) return;
    try {
      talk(links_[host]);
    } catch (...) {
      results_.hosts[host].error = reason_of(as_error(std::current_exception()));
      if (links_[host]) links_[host]->abort();
    }
  }

  const PairwiseJob& control_job_;
  TestLimits limits_;
  CheckResults results_;
  /// By host. Rank 0's own entry is empty.
  std::vector<std::optional<ControlLink>> links_;
  /// For each rank of the job that tests, its host.
  std::vector<int> members_;
};

}  // namespace

std::optional<CheckResults> run_rounds(const TestLimits& limits) {
  const PairwiseJob job = PairwiseJob::from_env(join_timeout);
  if (job.rank() == 0) return CheckCoordinator(job, limits).run();
  if (!std::ranges::binary_search(job.host_leaders(), job.rank())) return std::nullopt;
  try {
    follow_orders(job, limits.timeout);
  } catch (const Error& error) {
    // If this rank failed too, a launcher might end rank 0 before it has printed the results.
    print_diagnostic(printable(
        fmt::format("rank {} on {} gives up on rank 0: {}", job.rank(), own_host_name(), reason_of(error))));
  }
  return std::nullopt;
}

}  // namespace troupe::cli
