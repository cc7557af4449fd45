// The result of `Communicator::choice`: which algorithm a collective would run, and why.
#pragma once

#include <string>
#include <troupe/options.hpp>
#include <vector>

namespace troupe {

/// An algorithm, and the time that the cost model predicts for it.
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
  /// The algorithms that could run the call, with the fastest estimate first.
  std::vector<Estimate> candidates;
  /// Describes the job's processor, topology and transport. A timing that was measured on one job applies to
  /// another only if this text is the same.
  std::string job;
};

}  // namespace troupe
