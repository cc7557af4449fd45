// How a rank stops using a communicator. It starts a barrier, and stays in the communicator until that has
// finished. Otherwise a peer's receive from this rank would fail, though the peer may still test or cancel
// that receive. The barrier also shows if the ranks have made different collective calls.
#pragma once

#include "communicators/comm.hpp"

namespace troupe::mpi {

/// Starts the barrier, unless that has been done. An error is ascribed to `function`.
void start_leaving(const char* function, Comm& comm, const CallOptions& options = {});

/// Moves each freed communicator on, to its barrier or its end, if it can be.
void collect_freed_comms();

}  // namespace troupe::mpi
