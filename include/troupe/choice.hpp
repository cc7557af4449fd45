// What a communicator would run for a collective, and why.
#pragma once

#include <string>
#include <troupe/options.hpp>
#include <vector>

namespace troupe {

struct Estimate {
  /// As `CallOptions::algorithm` takes it.
  std::string algorithm;
  Seconds time{};
};

struct Choice {
  Estimate chosen;
  std::string reason;
  /// The cheapest first.
  std::vector<Estimate> candidates;
  /// The processor, the shape and the transport: what must be the same for a measurement to hold.
  std::string job;
};

}  // namespace troupe
