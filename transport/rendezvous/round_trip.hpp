// Finds the one round-trip time by which a job on several hosts plans its collectives.
//
// The root sends no pings. The kernel has already timed every packet of each rank's handshake, and the peer's
// kernel acknowledges a packet however busy the rank is, so the figure costs nothing and load does not
// inflate it. A proxy that ends the TCP connection hides the path behind it, which only makes the plans less
// apt.
#pragma once

#include <span>
#include <troupe/options.hpp>

#include "messages/setup.hpp"

namespace troupe {

/// The shortest round trip that the kernel has seen on a TCP socket, or 0 if it does not say.
Seconds min_round_trip(int socket);

/// `to_root[i]` is the round trip between rank i and the root. Each host counts with the best time among its
/// ranks, and the job with its slowest host, which sets the pace of every collective. It is 0 on one host.
Seconds job_round_trip(const Roster& roster, std::span<const Seconds> to_root);

}  // namespace troupe
