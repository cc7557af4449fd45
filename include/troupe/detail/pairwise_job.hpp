// Lets `troupe check` connect the ranks of a job two at a time. This is not part of the API.
#pragma once

#include <memory>
#include <string>
#include <troupe/communicator.hpp>
#include <troupe/detail/export.hpp>
#include <vector>

namespace troupe::detail {

/// A pair of network interfaces or of RDMA ports, as one end sees it. The fields mean the same as in the JSON
/// of `troupe status`.
struct LinkStatus {
  std::string transport;
  std::string interface;
  std::string local_address;
  std::string remote_address;
  std::string state;
  /// In bytes, or 0 if it is not known.
  int mtu = 0;
};

/// A job that has no communicator of all its ranks, because such a communicator fails as soon as two of them
/// cannot reach each other. Each pair gets a communicator of its own instead, which fails alone.
class TROUPE_API PairwiseJob {
 public:
  /// How much longer first contact may take while two hosts try one pair of RDMA ports after another.
  static constexpr Seconds max_port_search{30};

  /// Meets the ranks that the launcher has started, and connects to none. They will use TCP whatever
  /// TROUPE_TRANSPORT says. `timeout` limits the wait, unless TROUPE_TIMEOUT is set.
  static PairwiseJob from_env(Seconds timeout);
  /// Meets some of the same processes again at the same root, as `rank` of `size`. Rank 0 must stay rank 0.
  /// The new job has connections of its own, and chooses its transports as any job does.
  [[nodiscard]] PairwiseJob rejoin(int rank, int size) const;

  [[nodiscard]] int rank() const;
  /// The lowest rank of each host, in rising order.
  [[nodiscard]] std::vector<int> host_leaders() const;
  /// The IP address from which a rank reached the root, or empty if it is on the root's host.
  [[nodiscard]] std::string address_of(int rank) const;

  /// Waits for `peer` to make the same call, and returns a communicator in which the lower of the two is rank
  /// 0. Two ranks can connect only once. Several threads may call this at the same time.
  [[nodiscard]] Communicator connect(int peer, Seconds timeout) const;
  /// The links to `peer` that work or have worked.
  [[nodiscard]] std::vector<LinkStatus> links_to(int peer) const;

 private:
  struct State;
  explicit PairwiseJob(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace troupe::detail
