// The constructors for a part of an array of several dimensions: a box, or one rank's share of a
// distribution.
#include "datatypes/arithmetic.hpp"
#include "datatypes/definition.hpp"
#include "datatypes/functions.hpp"

namespace troupe::mpi {
namespace {

/// The indices that are chosen in one dimension: `block` of them from `start`, and the same again every
/// `period`, as far as the dimension's `size`.
struct Selection {
  MPI_Count size;
  MPI_Count start;
  MPI_Count block;
  MPI_Count period;
};

/// `slice` is what one index stands for, and the next index is `step` bytes further on.
TypeMap select_slices(const TypeMap& slice, MPI_Aint step, const Selection& chosen) {
  if (chosen.start >= chosen.size || chosen.block == 0) return repeat(slice, 0, 0);
  const MPI_Count span = chosen.size - chosen.start;
  MPI_Count blocks = span / chosen.period;
  MPI_Count rest = span % chosen.period;
  if (rest >= chosen.block) {
    ++blocks;
    rest = 0;
  }
  TypeMapBuilder builder;
  if (blocks > 0) {
    const MPI_Aint stride = blocks > 1 ? chosen.period * step : 0;
    builder.add(repeat(repeat(slice, chosen.block, step), blocks, stride), chosen.start * step);
  }
  if (rest > 0) builder.add(repeat(slice, rest, step), (chosen.size - rest) * step);
  return builder.finish();
}

TypeMap select_from_array(TypeMap map, std::vector<Selection> dimensions, int order) {
  if (order == MPI_ORDER_C) {
    std::ranges::reverse(dimensions);
  } else if (order != MPI_ORDER_FORTRAN) {
    fail(MPI_ERR_ARG, "order is {}, but must be MPI_ORDER_C or MPI_ORDER_FORTRAN", order);
  }
  MPI_Aint step = map.extent();
  for (const Selection& dimension : dimensions) {
    const MPI_Aint extent = checked_product(dimension.size, step);
    map = select_slices(map, step, dimension);
    step = extent;
  }
  return resize(std::move(map), 0, step);
}

void check_ndims(int ndims) {
  if (ndims < 1) fail(MPI_ERR_DIMS, "ndims is {}, but must be at least 1", ndims);
}

template <class Count>
MPI_Datatype make_subarray(CountWidth width, int ndims, const Count* sizes, const Count* subsizes,
                           const Count* starts, int order, MPI_Datatype oldtype) {
  check_ndims(ndims);
  Contents contents(MPI_COMBINER_SUBARRAY, width);
  contents.add_integers({ndims});
  contents.add_counts(checked_counts(sizes, ndims, "sizes"), ndims);
  contents.add_counts(checked_counts(subsizes, ndims, "subsizes"), ndims);
  contents.add_counts(checked_counts(starts, ndims, "starts"), ndims);
  contents.add_integers({order});
  std::vector<Selection> dimensions;
  for (int i = 0; i < ndims; ++i) {
    const Selection chosen{sizes[i], starts[i], subsizes[i], sizes[i]};
    if (chosen.size < 0) fail(MPI_ERR_ARG, "sizes[{}] is {}, but must not be negative", i, chosen.size);
    if (chosen.block < 0 || chosen.block > chosen.size) {
      fail(MPI_ERR_ARG, "subsizes[{}] is {}, but must be from 0 to the size, {}", i, chosen.block,
           chosen.size);
    }
    if (chosen.start < 0 || chosen.start > chosen.size - chosen.block) {
      fail(MPI_ERR_ARG, "starts[{}] is {}, but must be from 0 to {}, for {} items to fit in {}", i,
           chosen.start, chosen.size - chosen.block, chosen.block, chosen.size);
    }
    dimensions.push_back(chosen);
  }
  const TypeMap& old = contents.add_datatype(oldtype);
  return add_datatype(std::move(contents), select_from_array(old, std::move(dimensions), order));
}

/// How many consecutive indices of a dimension go to one process. Every distribution is then a cyclic one.
MPI_Count distribution_block(int dimension, MPI_Count gsize, int distrib, int darg, int psize) {
  if (gsize < 0) fail(MPI_ERR_ARG, "gsizes[{}] is {}, but must not be negative", dimension, gsize);
  if (distrib == MPI_DISTRIBUTE_NONE) return gsize;
  if (distrib != MPI_DISTRIBUTE_BLOCK && distrib != MPI_DISTRIBUTE_CYCLIC) {
    fail(MPI_ERR_ARG, "distribs[{}] is {}, but must be MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE", dimension,
         distrib);
  }
  const MPI_Count min_block = distrib == MPI_DISTRIBUTE_BLOCK && gsize > 0 ? (gsize - 1) / psize + 1 : 1;
  if (darg == MPI_DISTRIBUTE_DFLT_DARG) return min_block;
  if (darg < min_block) {
    fail(MPI_ERR_ARG, "dargs[{}] is {}, but must be MPI_DISTRIBUTE_DFLT_DARG or at least {}", dimension, darg,
         min_block);
  }
  return darg;
}

/// The rank's place in a grid of processes, which is in C's order whatever the array's order is.
std::vector<int> grid_coordinates(int size, int rank, std::span<const int> psizes) {
  if (rank < 0 || rank >= size) fail(MPI_ERR_RANK, "rank is {}, but size is {}", rank, size);
  std::vector<int> coordinates(psizes.size());
  MPI_Count processes = 1;
  for (std::size_t i = psizes.size(); i-- > 0;) {
    if (psizes[i] < 1) fail(MPI_ERR_ARG, "psizes[{}] is {}, but must be at least 1", i, psizes[i]);
    coordinates[i] = static_cast<int>(rank / processes % psizes[i]);
    processes *= psizes[i];
    if (processes > size) fail(MPI_ERR_ARG, "size is {}, but the product of psizes is more", size);
  }
  if (processes < size) fail(MPI_ERR_ARG, "size is {}, but the product of psizes is {}", size, processes);
  return coordinates;
}

template <class Count>
MPI_Datatype make_darray(CountWidth width, int size, int rank, int ndims, const Count* gsizes,
                         const int* distribs, const int* dargs, const int* psizes, int order,
                         MPI_Datatype oldtype) {
  check_ndims(ndims);
  Contents contents(MPI_COMBINER_DARRAY, width);
  contents.add_integers({size, rank, ndims});
  contents.add_counts(checked_counts(gsizes, ndims, "gsizes"), ndims);
  contents.add_integers(distribs, ndims, "distribs");
  contents.add_integers(dargs, ndims, "dargs");
  contents.add_integers(psizes, ndims, "psizes");
  contents.add_integers({order});
  const std::vector<int> coordinates = grid_coordinates(size, rank, {psizes, psizes + ndims});
  std::vector<Selection> dimensions;
  for (int i = 0; i < ndims; ++i) {
    const MPI_Count block = distribution_block(i, gsizes[i], distribs[i], dargs[i], psizes[i]);
    dimensions.push_back(
        {gsizes[i], checked_product(block, coordinates[i]), block, checked_product(block, psizes[i])});
  }
  const TypeMap& old = contents.add_datatype(oldtype);
  return add_datatype(std::move(contents), select_from_array(old, std::move(dimensions), order));
}

}  // namespace

void type_create_subarray(int ndims, const int sizes[], const int subsizes[], const int starts[], int order,
                          MPI_Datatype oldtype, MPI_Datatype* newtype) {
  *newtype = make_subarray(CountWidth::small, ndims, sizes, subsizes, starts, order, oldtype);
}

void type_create_subarray_c(int ndims, const MPI_Count sizes[], const MPI_Count subsizes[],
                            const MPI_Count starts[], int order, MPI_Datatype oldtype,
                            MPI_Datatype* newtype) {
  *newtype = make_subarray(CountWidth::large, ndims, sizes, subsizes, starts, order, oldtype);
}

void type_create_darray(int size, int rank, int ndims, const int gsizes[], const int distribs[],
                        const int dargs[], const int psizes[], int order, MPI_Datatype oldtype,
                        MPI_Datatype* newtype) {
  *newtype =
      make_darray(CountWidth::small, size, rank, ndims, gsizes, distribs, dargs, psizes, order, oldtype);
}

void type_create_darray_c(int size, int rank, int ndims, const MPI_Count gsizes[], const int distribs[],
                          const int dargs[], const int psizes[], int order, MPI_Datatype oldtype,
                          MPI_Datatype* newtype) {
  *newtype =
      make_darray(CountWidth::large, size, rank, ndims, gsizes, distribs, dargs, psizes, order, oldtype);
}

}  // namespace troupe::mpi
