// Making communicators.
#include <functional>
#include <numeric>

#include "communicators/comm.hpp"
#include "communicators/functions.hpp"
#include "communicators/leaving.hpp"
#include "groups/group.hpp"
#include "info/info.hpp"
#include "requests/request.hpp"

namespace troupe::mpi {
namespace {

MPI_Comm add_empty_comm(const Comm& parent) {
  // A program that makes and frees communicators in a loop must not accumulate them.
  collect_freed_comms();
  auto comm = std::make_unique<Comm>();
  comm->error_handler.set(parent.error_handler.get());
  return Handles<Comm>::add(std::move(comm));
}

// Starts to make `copy` a duplicate of `parent`, without its attributes.
Operation start_duplicating(Comm& parent, Comm& copy) {
  copy.topology = parent.topology;
  Operation operation;
  operation.staging().keep(retain(copy));
  operation.done = parent.engine.split(0, parent.rank).then([&copy](Communicator engine) {
    copy.attach(std::move(engine));
  });
  if (!parent.topology) return operation;
  Future<void> second = parent.engine.split(0, parent.rank).then([&copy](Communicator engine) {
    copy.neighbor_engine = std::move(engine);
  });
  operation.done = when_all(std::move(operation.done), std::move(second));
  return operation;
}

// Copies the attributes, and frees the new communicator if a callback refuses.
void copy_attributes(const Comm& parent, MPI_Comm* newcomm) {
  try {
    Handles<Comm>::get(*newcomm).attributes.copy_from(parent.attributes, parent.handle);
  } catch (const Failure&) {
    Handles<Comm>::get(*newcomm).attributes.clear(*newcomm);
    Handles<Comm>::free(newcomm);
    throw;
  }
}

// Returns the rank in `comm` of each of the group's members.
std::vector<int> ranks_in(const Comm& comm, MPI_Group group) {
  std::vector<int> ranks = positions_in(comm.members(), Handles<Group>::get(group).members);
  if (std::ranges::count(ranks, MPI_UNDEFINED) > 0)
    fail(MPI_ERR_GROUP, "the group has a process that is not in the communicator");
  return ranks;
}

bool spans_hosts(const Comm& comm) {
  for (int rank = 1; rank < comm.size; ++rank) {
    if (comm.engine.host_of(rank) != comm.engine.host_of(0)) return true;
  }
  return false;
}

}  // namespace

MPI_Comm add_comm(const Comm& parent, Communicator engine) {
  const MPI_Comm handle = add_empty_comm(parent);
  Handles<Comm>::get(handle).attach(std::move(engine));
  return handle;
}

MPI_Comm split_comm(Comm& parent, int color, int key, std::shared_ptr<const Topology> topology) {
  if (color < 0 && color != MPI_UNDEFINED)
    fail(MPI_ERR_ARG, "color is {}, but must be 0 or more, or MPI_UNDEFINED", color);
  Communicator engine = parent.engine.split(color == MPI_UNDEFINED ? no_color : color, key).get();
  if (!engine) return MPI_COMM_NULL;
  Communicator neighbor_engine;
  if (topology) {
    // Unlike a split, this works even if a faster rank has already revoked the new communicator.
    std::vector<int> everyone(engine.size());
    std::iota(everyone.begin(), everyone.end(), 0);
    neighbor_engine = engine.subgroup(everyone);
  }
  Comm& comm = Handles<Comm>::get(add_comm(parent, std::move(engine)));
  comm.topology = std::move(topology);
  comm.neighbor_engine = std::move(neighbor_engine);
  return comm.handle;
}

std::shared_ptr<Comm> private_duplicate(Comm& parent) {
  std::vector<std::uint8_t> is_unused;
  is_unused.reserve(parent.duplicates.size());
  for (const std::shared_ptr<Comm>& copy : parent.duplicates)
    is_unused.push_back(copy.use_count() == 1 ? 1 : 0);
  parent.engine.all_reduce(is_unused, is_unused, ReduceOp::logical_and).get();
  if (const auto unused = std::ranges::find(is_unused, 1); unused != is_unused.end())
    return parent.duplicates[unused - is_unused.begin()];

  MPI_Comm handle = add_empty_comm(parent);
  std::shared_ptr<Comm> copy = retain(Handles<Comm>::get(handle));
  Handles<Comm>::free(&handle);
  // The copy carries only collectives, which no rank cancels, so it needs no barrier before ranks leave it.
  copy->is_leaving = true;
  start_duplicating(parent, *copy).wait();
  const std::scoped_lock lock(parent.duplicates_mutex);
  return parent.duplicates.emplace_back(std::move(copy));
}

void comm_dup(MPI_Comm comm, MPI_Comm* newcomm) {
  Comm& parent = get_comm(comm);
  *newcomm = MPI_COMM_NULL;
  *newcomm = split_comm(parent, 0, parent.rank, parent.topology);
  copy_attributes(parent, newcomm);
}

void comm_idup(MPI_Comm comm, MPI_Comm* newcomm, MPI_Request* request) {
  Comm& parent = get_comm(comm);
  *newcomm = add_empty_comm(parent);
  Comm& copy = Handles<Comm>::get(*newcomm);
  copy_attributes(parent, newcomm);
  *request = add_request(comm, start_duplicating(parent, copy));
}

void comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* newcomm) {
  check_info(info);
  comm_dup(comm, newcomm);
}

void comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm* newcomm, MPI_Request* request) {
  check_info(info);
  comm_idup(comm, newcomm, request);
}

void comm_split(MPI_Comm comm, int color, int key, MPI_Comm* newcomm) {
  *newcomm = split_comm(get_comm(comm), color, key);
}

// A host is the only kind of hardware that the library can split by.
void comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm* newcomm) {
  constexpr std::string_view resource_key = "mpi_hw_resource_type";
  constexpr std::string_view host = "mpi_shared_memory";
  Comm& parent = get_comm(comm);
  bool by_host = split_type == MPI_COMM_TYPE_SHARED;
  if (split_type == MPI_COMM_TYPE_HW_GUIDED || split_type == MPI_COMM_TYPE_RESOURCE_GUIDED) {
    by_host = info_value(info, resource_key) == host;
  } else if (split_type == MPI_COMM_TYPE_HW_UNGUIDED) {
    by_host = spans_hosts(parent);
    if (by_host && info != MPI_INFO_NULL) set_info_value(info, resource_key, host);
  } else if (!by_host && split_type != MPI_UNDEFINED) {
    fail(MPI_ERR_ARG, "split_type is {}, which is not a known type", split_type);
  }
  *newcomm = split_comm(parent, by_host ? parent.engine.host_of(parent.rank) : MPI_UNDEFINED, key);
}

// Ranks may pass different groups if those are disjoint, so a group's first member identifies it.
void comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm* newcomm) {
  Comm& parent = get_comm(comm);
  const std::vector<int> ranks = ranks_in(parent, group);
  const auto own = std::ranges::find(ranks, parent.rank);
  *newcomm = split_comm(parent, own != ranks.end() ? ranks.front() : MPI_UNDEFINED,
                        static_cast<int>(own - ranks.begin()));
}

void comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* newcomm) {
  Comm& parent = get_comm(comm);
  if (tag < 0) fail(MPI_ERR_TAG, "tag is {}, but must not be negative", tag);
  const std::vector<int> ranks = ranks_in(parent, group);
  const bool is_member = std::ranges::count(ranks, parent.rank) > 0;
  *newcomm = is_member ? add_comm(parent, parent.engine.subgroup(ranks, tag)) : MPI_COMM_NULL;
}

void comm_create_from_group(MPI_Group group, const char* stringtag, MPI_Info info, MPI_Errhandler errhandler,
                            MPI_Comm* newcomm) {
  check_info(info);
  const std::shared_ptr<ErrorHandler> handler = retain(Handles<ErrorHandler>::get(errhandler));
  comm_create_group(MPI_COMM_WORLD, group,
                    static_cast<int>(std::hash<std::string_view>()(stringtag) & INT_MAX), newcomm);
  if (*newcomm != MPI_COMM_NULL) get_comm(*newcomm).error_handler.set(handler);
}

}  // namespace troupe::mpi
