// Operations that go on though the program has no request for them: those of MPI_Request_free, buffered
// sends, and the barriers of freed communicators.
#pragma once

#include "requests/request.hpp"

namespace troupe::mpi {

/// What MPI_Finalize does with an operation that has not finished. It waits for the barriers first. After
/// those, every rank has made all its receives, so a message that is still unmatched never will be.
enum class AtFinalize : std::uint8_t { wait, cancel };

/// `function` is the MPI function to which an error is ascribed.
void add_freed_request(const char* function, Comm& comm, Operation&& operation,
                       AtFinalize at_finalize = AtFinalize::cancel);

/// Completes those that have finished.
void collect_freed_requests();

/// Waits for those of one communicator.
void finish_freed_requests(const Comm& comm);

inline constinit std::atomic<bool> has_freed_staged_receive = false;

/// A program may learn from a later call that a freed receive has finished, so the data must be unpacked by
/// then.
inline void collect_freed_receives() {
  if (has_freed_staged_receive.load(std::memory_order_relaxed)) collect_freed_requests();
}

/// Ends every request, freed or not.
void finish_all_requests();

}  // namespace troupe::mpi
