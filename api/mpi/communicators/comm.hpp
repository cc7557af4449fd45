// An MPI communicator: one of Troupe's communicators, with what MPI attaches to it.
#pragma once

#include <memory>
#include <string>
#include <troupe/communicator.hpp>

#include "attributes/attributes.hpp"
#include "communicators/failed_ranks.hpp"
#include "errors/error_handler.hpp"
#include "point_to_point/attached_buffer.hpp"
#include "support/handles.hpp"
#include "topologies/topology.hpp"

namespace troupe::mpi {

class Comm : public Object {
 public:
  static constexpr HandleKind kind{MPI_COMM_NULL, MPI_ERR_COMM, "communicator"};

  /// Takes the communicator that does the work. MPI_Comm_idup returns a handle before it has one.
  void attach(Communicator joined);

  /// Returns the argument `name`, after checking that it is one of the ranks.
  int checked_rank(int value, const char* name, int error_class = MPI_ERR_RANK) const {
    if (value < 0 || value >= size)
      fail(error_class, "{} is {}, but the ranks are 0 to {}", name, value, size - 1);
    return value;
  }

  /// Checks a collective's root, and says whether it is this rank.
  [[nodiscard]] bool is_root(int root) const { return checked_rank(root, "root", MPI_ERR_ROOT) == rank; }

  /// For each rank, its rank in MPI_COMM_WORLD.
  [[nodiscard]] const std::vector<int>& members() const { return engine.job_ranks(); }

  /// Empty before `attach`, and after MPI_Finalize.
  Communicator engine;
  int rank = 0;
  int size = 0;
  /// Null for most communicators.
  std::shared_ptr<const Topology> topology;
  /// If there is a topology, a second communicator of the same ranks. It carries the messages of
  /// neighbourhood collectives, which the program's own receives must not match.
  Communicator neighbor_engine;
  /// The results of `private_duplicate` that are kept for reuse. A thread that revokes may read them at any
  /// time.
  std::vector<std::shared_ptr<Comm>> duplicates;
  std::mutex duplicates_mutex;
  ErrorHandlerSlot error_handler;
  Attributes attributes;
  AttachedBuffer attached_buffer;
  std::string label;
  bool is_leaving = false;
  FailedRanks failed_ranks;
};

[[noreturn, gnu::cold]] void throw_unusable_comm(MPI_Comm handle);

/// Looks up a communicator that is ready for use.
inline Comm& get_comm(MPI_Comm handle) {
  Comm* const comm = Handles<Comm>::find(handle);
  if (comm == nullptr || !comm->engine) throw_unusable_comm(handle);
  return *comm;
}

/// Does the work of MPI_Comm_split. The new communicator gets `topology`, which must be null on all its ranks
/// or on none. Returns MPI_COMM_NULL if `color` is MPI_UNDEFINED.
MPI_Comm split_comm(Comm& parent, int color, int key, std::shared_ptr<const Topology> topology = nullptr);

/// Returns a handle for a communicator that was made from `parent`, whose error handler it inherits.
MPI_Comm add_comm(const Comm& parent, Communicator engine);

/// A collective that returns a duplicate for the library's own use, whose handle the program never sees. Once
/// every rank has dropped its pointer, a later call may return the same one.
std::shared_ptr<Comm> private_duplicate(Comm& parent);

}  // namespace troupe::mpi
