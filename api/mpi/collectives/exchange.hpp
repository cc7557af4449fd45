// Reads the arguments that give a collective one region for each rank or neighbour.
#pragma once

#include <vector>

#include "operators/op.hpp"
#include "requests/request.hpp"

namespace troupe::mpi {

using Blocks = std::vector<Region>;

/// For the functions that end in `v`, whose displacements count items.
inline Blocks blocks_of(const void* buffer, Counts counts, Counts displacements, MPI_Datatype datatype,
                        std::size_t number) {
  Blocks blocks;
  blocks.reserve(number);
  for (std::size_t i = 0; i < number; ++i) {
    const Region first = region_of(buffer, counts[i], datatype);
    blocks.push_back(first.count > 0 ? first.slice(displacements[i], first.count) : first);
  }
  return blocks;
}

/// For the functions that end in `w`, whose displacements count bytes.
inline Blocks blocks_of(const void* buffer, Counts counts, Counts displacements,
                        const MPI_Datatype* datatypes, std::size_t number) {
  Blocks blocks;
  for (const MPI_Datatype datatype :
       checked_array(datatypes, static_cast<MPI_Count>(number), "the array of datatypes")) {
    const std::size_t i = blocks.size();
    blocks.push_back(region_of(offset_address(buffer, buffer != MPI_IN_PLACE ? displacements[i] : 0),
                               counts[i], datatype));
  }
  return blocks;
}

/// A collective whose arrays of counts, displacements and datatypes have been read. A persistent request
/// keeps this, because programs free those arrays as soon as they have made the request.
struct Exchange {
  Operation start(Comm& comm) const { return function(*this, comm); }

  Operation (*function)(const Exchange&, Comm&);
  Blocks sent{};
  Blocks received{};
  int root = 0;
  MPI_Op op = MPI_OP_NULL;
};

inline MPI_Request add_persistent_exchange(MPI_Comm comm, const Exchange& exchange) {
  PersistentCall call{[exchange](MPI_Comm on) { return exchange.start(get_comm(on)); },
                      {retain_if_valid<Op>(exchange.op)}};
  for (const Blocks* blocks : {&exchange.sent, &exchange.received}) {
    for (const Region& block : *blocks) call.arguments.push_back(retain(*block.type));
  }
  return add_persistent_collective(comm, std::move(call));
}

}  // namespace troupe::mpi
