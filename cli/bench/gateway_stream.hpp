// Times a stream of messages from a producer process, through gateway processes, to a consumer process.
#pragma once

#include <cstddef>
#include <troupe/options.hpp>

namespace troupe::cli {

struct StreamBench {
  std::size_t bytes = 0;
  int messages = 0;
  /// Through two gateways that TCP joins, instead of one.
  bool tcp = false;
};

/// From the arrival of one extra first message until the last is acknowledged. Throws if what arrives is
/// wrong.
Seconds time_stream(const StreamBench& flow);

}  // namespace troupe::cli
