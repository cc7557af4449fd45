// Judges the results of `troupe check`. Most figures have no right value, so each pair is compared with the
// others. These are pure functions.
#pragma once

#include <string_view>

#include "cli/check/results.hpp"

namespace troupe::cli {

/// What can be wrong with a pair, the worst first.
enum class IssueKind : std::uint8_t {
  broken,
  link_down,
  stalled,
  below_minimum,
  slow,
  high_latency,
  no_rdma,
  small_mtu,
  fewer_links,
  standby,
};

/// The enumerator's name.
std::string_view name_of(IssueKind kind);

struct PairIssue {
  IssueKind kind;
  /// The figures or the reason, as in "1500, against 9000". It may contain any text from another host.
  std::string detail;
};

/// The pairs that have one kind of issue, and that either share the host to blame or have none.
struct CheckFinding {
  IssueKind kind;
  /// A host that has the issue with most others, while most hosts do not.
  std::optional<int> common_host;
  /// Indexes into `CheckResults::pairs`.
  std::vector<std::size_t> pairs;
};

struct CheckVerdicts {
  /// The issues of each of `CheckResults::pairs`, the worst first.
  std::vector<std::vector<PairIssue>> issues;
  std::vector<CheckFinding> findings;
  /// False if a host is out of contact, a link is down, or a pair is broken, stalled or below the minimum.
  /// The other issues come from comparisons, which a busy or an uneven cluster can fail while it is sound.
  bool passed = true;
};

/// `min_bandwidth` is in bytes a second, or 0 for none.
CheckVerdicts judge(const CheckResults& results, double min_bandwidth);

}  // namespace troupe::cli
