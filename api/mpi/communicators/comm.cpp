// What a program can ask of a communicator without communicating.
#include "communicators/comm.hpp"

#include "communicators/functions.hpp"
#include "environment/state.hpp"
#include "groups/group.hpp"
#include "info/info.hpp"

namespace troupe::mpi {

void Comm::attach(Communicator joined) {
  rank = joined.rank();
  size = joined.size();
  engine = std::move(joined);
}

void throw_unusable_comm(MPI_Comm handle) {
  if (!process.is_initialized) fail(MPI_ERR_OTHER, "MPI_Init has not been called");
  if (process.is_finalized) fail(MPI_ERR_OTHER, "MPI_Finalize has already been called");
  Handles<Comm>::get(handle);
  fail(MPI_ERR_COMM, "the communicator's MPI_Comm_idup has not finished");
}

void comm_rank(MPI_Comm comm, int* rank) { *rank = get_comm(comm).rank; }
void comm_size(MPI_Comm comm, int* size) { *size = get_comm(comm).size; }
void comm_group(MPI_Comm comm, MPI_Group* group) { *group = add_group(get_comm(comm).members()); }

void comm_compare(MPI_Comm comm, MPI_Comm other, int* result) {
  const int members = compare_members(get_comm(comm).members(), get_comm(other).members());
  *result = members == MPI_IDENT && comm != other ? MPI_CONGRUENT : members;
}

// There are no inter-communicators, and no process is spawned.
void comm_test_inter(MPI_Comm comm, int* flag) {
  get_comm(comm);
  *flag = 0;
}
void comm_get_parent(MPI_Comm* parent) { *parent = MPI_COMM_NULL; }

void comm_set_name(MPI_Comm comm, const char* name) { get_comm(comm).label = name; }
void comm_get_name(MPI_Comm comm, char* name, int* resultlen) {
  std::string_view label = "MPI_COMM_NULL";
  if (comm != MPI_COMM_NULL) label = get_comm(comm).label;
  *resultlen = copy_text(label, name, MPI_MAX_OBJECT_NAME);
}

// The library uses no hints, and the standard has it report only those that it uses.
void comm_set_info(MPI_Comm comm, MPI_Info info) {
  get_comm(comm);
  check_info(info);
}
void comm_get_info(MPI_Comm comm, MPI_Info* info_used) {
  get_comm(comm);
  *info_used = add_info();
}

}  // namespace troupe::mpi
