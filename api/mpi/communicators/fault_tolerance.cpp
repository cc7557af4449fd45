// The calls of the proposal for "user-level failure mitigation" (ULFM), by which a job goes on without failed
// ranks.
#include <fmt/format.h>

#include "communicators/comm.hpp"
#include "communicators/functions.hpp"
#include "environment/state.hpp"
#include "groups/group.hpp"

namespace troupe::mpi {
namespace {

// Runs an agreement, and records the ranks that it has left out.
Agreement agree_on(Comm& comm, std::uint64_t flags) {
  process.has_recovered = true;
  Agreement agreement = comm.engine.agree(flags);
  std::vector<int> failed;
  for (int rank = 0; rank < comm.size; ++rank) {
    if (!std::ranges::binary_search(agreement.survivors, rank)) failed.push_back(rank);
  }
  comm.failed_ranks.add(failed);
  return agreement;
}

// A number beside its complement, in 32 bits. The AND of several of these is one too only if they are all
// equal.
std::uint64_t with_complement(std::size_t number) { return (number & 0xffff) << 16 | (~number & 0xffff); }

MPI_Group group_of_failed(const Comm& comm, std::size_t limit) {
  std::vector<int> ranks = comm.failed_ranks.all();
  ranks.resize(std::min(ranks.size(), limit));
  for (int& rank : ranks) rank = comm.members()[rank];
  return add_group(std::move(ranks));
}

}  // namespace

void comm_revoke(MPI_Comm comm) {
  Comm& revoked = get_comm(comm);
  revoked.engine.abort();
  if (revoked.neighbor_engine) revoked.neighbor_engine.abort();
  const std::scoped_lock lock(revoked.duplicates_mutex);
  for (const std::shared_ptr<Comm>& duplicate : revoked.duplicates) comm_revoke(duplicate->handle);
}

void comm_shrink(MPI_Comm comm, MPI_Comm* newcomm) {
  Comm& parent = get_comm(comm);
  *newcomm = add_comm(parent, parent.engine.subgroup(agree_on(parent, 0).survivors));
}

// Every survivor gets an error unless all of them had acknowledged every failure. So the ranks also agree on
// how many failures they have acknowledged.
void comm_agree(MPI_Comm comm, int* flag) {
  Comm& group = get_comm(comm);
  const Agreement agreement = agree_on(
      group, with_complement(group.failed_ranks.acknowledged()) << 32 | static_cast<std::uint32_t>(*flag));
  *flag = static_cast<int>(agreement.flags);
  if (agreement.flags >> 32 == with_complement(group.size - agreement.survivors.size())) return;
  throw Error(ErrorCode::peer_lost,
              fmt::format("the flag is agreed, but not every rank has acknowledged the failure of rank {}",
                          fmt::join(group.failed_ranks.all(), ", ")),
              group.failed_ranks.all());
}

void comm_failure_ack(MPI_Comm comm) { get_comm(comm).failed_ranks.acknowledge(SIZE_MAX); }

void comm_ack_failed(MPI_Comm comm, int num_to_ack, int* num_acked) {
  *num_acked =
      static_cast<int>(get_comm(comm).failed_ranks.acknowledge(checked_count(num_to_ack, "num_to_ack")));
}

void comm_failure_get_acked(MPI_Comm comm, MPI_Group* failed_group) {
  const Comm& group = get_comm(comm);
  *failed_group = group_of_failed(group, group.failed_ranks.acknowledged());
}

void comm_get_failed(MPI_Comm comm, MPI_Group* failed_group) {
  *failed_group = group_of_failed(get_comm(comm), SIZE_MAX);
}

}  // namespace troupe::mpi
