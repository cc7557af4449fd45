// Cartesian grids. Their ranks are in row-major order: the last coordinate changes fastest.
#include "topologies/common.hpp"
#include "topologies/functions.hpp"

namespace troupe::mpi {
namespace {

/// Returns the number of ranks in the grid, after checking that `parent` has enough.
int checked_grid_size(const Comm& parent, int ndims, const int* dims) {
  if (ndims < 0) fail(MPI_ERR_DIMS, "ndims is {}, but must not be negative", ndims);
  std::int64_t size = 1;
  for (int i = 0; const int length : checked_array(dims, ndims, "dims")) {
    if (length <= 0) fail(MPI_ERR_DIMS, "dims[{}] is {}, but must be positive", i, length);
    size *= length;
    if (size > parent.size)
      fail(MPI_ERR_ARG, "dims[0] to dims[{}] need {} ranks, but the communicator has {}", i, size,
           parent.size);
    ++i;
  }
  return static_cast<int>(size);
}

std::vector<int> coordinates_of(const Topology& grid, int rank) {
  std::vector<int> coordinates(grid.dims.size());
  for (std::size_t i = coordinates.size(); i-- > 0;) {
    coordinates[i] = rank % grid.dims[i];
    rank /= grid.dims[i];
  }
  return coordinates;
}

/// Brings a coordinate into the grid if its dimension is periodic. Returns nothing if it is beyond an edge.
std::optional<int> wrap_coordinate(const Topology& grid, std::size_t dimension, std::int64_t coordinate) {
  const int length = grid.dims[dimension];
  if (grid.periods[dimension] == 0 && (coordinate < 0 || coordinate >= length)) return std::nullopt;
  return static_cast<int>((coordinate % length + length) % length);
}

/// Returns the rank that is `steps` from `rank` along a dimension, or MPI_PROC_NULL.
int shifted_rank(const Topology& grid, int rank, std::size_t dimension, std::int64_t steps) {
  int stride = 1;
  for (std::size_t i = dimension + 1; i < grid.dims.size(); ++i) stride *= grid.dims[i];
  const int from = rank / stride % grid.dims[dimension];
  const std::optional<int> to = wrap_coordinate(grid, dimension, from + steps);
  return to ? rank + (*to - from) * stride : MPI_PROC_NULL;
}

void add_grid_neighbors(Topology& grid, int rank) {
  for (std::size_t dimension = 0; dimension < grid.dims.size(); ++dimension) {
    for (const int step : {-1, 1}) grid.sources.push_back(shifted_rank(grid, rank, dimension, step));
  }
  grid.destinations = grid.sources;
}

/// Stores one value for each dimension in the program's array `name`.
void store_per_dimension(const std::vector<int>& values, int* array, int maxdims, const char* name) {
  if (maxdims < std::ssize(values))
    fail(MPI_ERR_ARG, "maxdims is {}, but the grid has {} dimensions", maxdims, values.size());
  store_prefix(values, array, maxdims, name);
}

}  // namespace

void cart_create(MPI_Comm comm_old, int ndims, const int* dims, const int* periods, int /*reorder*/,
                 MPI_Comm* comm_cart) {
  Comm& parent = get_comm(comm_old);
  const int size = checked_grid_size(parent, ndims, dims);
  Topology grid;
  grid.kind = MPI_CART;
  grid.dims.assign(dims, dims + ndims);
  for (const int period : checked_array(periods, ndims, "periods")) grid.periods.push_back(period != 0);
  if (parent.rank < size) add_grid_neighbors(grid, parent.rank);
  *comm_cart = add_topology_comm(parent, size, std::move(grid));
}

void cart_map(MPI_Comm comm, int ndims, const int* dims, const int* /*periods*/, int* newrank) {
  const Comm& parent = get_comm(comm);
  *newrank = rank_in_topology(parent, checked_grid_size(parent, ndims, dims));
}

void cart_sub(MPI_Comm comm, const int* remain_dims, MPI_Comm* newcomm) {
  Comm& parent = get_comm(comm);
  const Topology& grid = topology_of(parent, MPI_CART);
  const auto remains = checked_array(remain_dims, std::ssize(grid.dims), "remain_dims");
  const std::vector<int> coordinates = coordinates_of(grid, parent.rank);
  auto subgrid = std::make_shared<Topology>();
  subgrid->kind = MPI_CART;
  // The dropped coordinates number the subgrids, and the others number the ranks in each.
  int color = 0;
  int rank = 0;
  for (std::size_t i = 0; i < remains.size(); ++i) {
    int& number = remains[i] != 0 ? rank : color;
    number = number * grid.dims[i] + coordinates[i];
    if (remains[i] == 0) continue;
    subgrid->dims.push_back(grid.dims[i]);
    subgrid->periods.push_back(grid.periods[i]);
  }
  add_grid_neighbors(*subgrid, rank);
  *newcomm = split_comm(parent, color, rank, std::move(subgrid));
}

void cartdim_get(MPI_Comm comm, int* ndims) {
  *ndims = static_cast<int>(topology_of(get_comm(comm), MPI_CART).dims.size());
}

void cart_get(MPI_Comm comm, int maxdims, int* dims, int* periods, int* coords) {
  const Comm& object = get_comm(comm);
  const Topology& grid = topology_of(object, MPI_CART);
  store_per_dimension(grid.dims, dims, maxdims, "dims");
  store_per_dimension(grid.periods, periods, maxdims, "periods");
  store_per_dimension(coordinates_of(grid, object.rank), coords, maxdims, "coords");
}

void cart_rank(MPI_Comm comm, const int* coords, int* rank) {
  const Topology& grid = topology_of(get_comm(comm), MPI_CART);
  const auto coordinates = checked_array(coords, std::ssize(grid.dims), "coords");
  int result = 0;
  for (std::size_t i = 0; i < coordinates.size(); ++i) {
    const std::optional<int> coordinate = wrap_coordinate(grid, i, coordinates[i]);
    if (!coordinate)
      fail(MPI_ERR_ARG, "coords[{}] is {}, but that dimension runs from 0 to {} and is not periodic", i,
           coordinates[i], grid.dims[i] - 1);
    result = result * grid.dims[i] + *coordinate;
  }
  *rank = result;
}

void cart_coords(MPI_Comm comm, int rank, int maxdims, int* coords) {
  const Comm& object = get_comm(comm);
  const Topology& grid = topology_of(object, MPI_CART);
  store_per_dimension(coordinates_of(grid, object.checked_rank(rank, "rank")), coords, maxdims, "coords");
}

void cart_shift(MPI_Comm comm, int direction, int disp, int* rank_source, int* rank_dest) {
  const Comm& object = get_comm(comm);
  const Topology& grid = topology_of(object, MPI_CART);
  if (direction < 0 || direction >= std::ssize(grid.dims))
    fail(MPI_ERR_ARG, "direction is {}, but the grid has {} dimensions", direction, grid.dims.size());
  *rank_source = shifted_rank(grid, object.rank, direction, -std::int64_t{disp});
  *rank_dest = shifted_rank(grid, object.rank, direction, disp);
}

}  // namespace troupe::mpi
