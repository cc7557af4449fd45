// The result of `Communicator::choice`: which algorithm a collective would run, and why.
#pragma once

#include <string>
#include <troupe/options.hpp>
#include <vector>

namespace troupe {

/// An algorithm, and its running time as predicted from the latencies and bandwidths of the machine.
struct Estimate {
  /// The algorithm's name, in the form that `CallOptions::algorithm` accepts.
  std::string algorithm;
  Seconds time{};
};

/// The algorithm that Troupe would select for one collective of one size, and the alternatives.
struct Choice {
  Estimate chosen;
  /// Which rule made the selection and why, as text for a person to read.
  std::string reason;
  /// The algorithms that could run the call, with the fastest first. Two whose times are nearly equal may be
  /// out of order, because the order is that for a rounded size.
  std::vector<Estimate> candidates;
  /// A description of the conditions that the choice was made for: the processor, how the ranks are spread
  /// over hosts, and the transport (such as shared memory or TCP). `troupe tune` stores it with its
  /// measurements, which apply only to jobs that have the same description.
  std::string job;
};

}  // namespace troupe
