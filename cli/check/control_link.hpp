// Carries rank 0's orders to one other host, and that host's reports back, as JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <troupe/communicator.hpp>

namespace troupe::cli {

/// A message travels in small pieces, each of which is acknowledged before the next leaves. It therefore gets
/// through even where the network drops large packets, which is one of the faults to be reported.
class ControlLink {
 public:
  /// `pair` is a communicator of two ranks.
  explicit ControlLink(Communicator pair) : pair_(std::move(pair)) {}

  // These throw if the other rank has died, is cut off, or takes longer than `timeout` over a piece.
  void send(const nlohmann::json& message, Seconds timeout);
  nlohmann::json receive(Seconds timeout);

  /// Makes the other rank's calls fail, and lets this one leave without waiting for it.
  void abort() { pair_.abort(); }

 private:
  Communicator pair_;
};

}  // namespace troupe::cli
