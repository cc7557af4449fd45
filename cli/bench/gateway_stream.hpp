// The measurement behind `troupe bench gateway`. It times a stream of messages from a producer, through one
// or two gateways (Troupe's message brokers), to a consumer. Each of those runs in a child process.
#pragma once

#include <cstddef>
#include <troupe/options.hpp>

namespace troupe::cli {

/// The parameters of one measurement.
struct StreamBench {
  /// The size of each message.
  std::size_t bytes = 0;
  int messages = 0;
  /// Send through two gateways that are linked by TCP on loopback, instead of through one gateway.
  bool tcp = false;
};

/// Returns the time that the consumer took to receive and acknowledge the messages. An extra, untimed message
/// is sent first, and its arrival starts the clock. Throws if a child process fails or wrong data arrives.
/// This forks, so the calling process must have only one thread.
Seconds time_stream(const StreamBench& bench);

}  // namespace troupe::cli
