// The notice by which the processes of a job tell each other what they wait for, so that they can find a
// deadlock (actors/inspect/deadlock_detector.hpp). It covers all of a process's communicators, so unlike
// other notices, it numbers ranks as in the whole job.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace troupe {

/// An unfinished call that cannot go on until a peer acts.
struct Wait {
  /// A probe counts as a `receive`. `other` is a wait for a one-sided signal, or a close.
  enum class Kind : std::uint8_t { receive, send, collective, other };

  /// As `peer` or `tag`, this matches every value.
  static constexpr int any = -1;

  Kind kind = Kind::other;
  int peer = any;
  int tag = any;
  /// The call's description. It is empty if the entry stands for many calls to one peer.
  std::string call{};

  bool operator==(const Wait&) const = default;
};

/// A process's waits on one communicator. The list may be empty.
struct CommunicatorWaits {
  /// All communicators from one split have the same id, and their first members tell them apart.
  std::uint64_t id = 0;
  int first_member = 0;
  int size = 0;
  /// The members that the process knows to have closed the communicator.
  std::vector<int> departed{};
  std::vector<Wait> waits{};

  bool operator==(const CommunicatorWaits&) const = default;
};

/// Says that `rank` is stalled: for the peer timeout, it has had unfinished calls, and has neither started
/// nor finished one, nor received data for one. A report with no communicators says that the rank is no
/// longer stalled.
struct WaitReport {
  int rank = 0;
  /// Rises with each report of the rank. Reports travel by several routes, so they can arrive out of order.
  std::uint64_t version = 0;
  std::vector<CommunicatorWaits> communicators{};
};

}  // namespace troupe
