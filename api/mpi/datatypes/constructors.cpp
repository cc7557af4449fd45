// The constructors that repeat, list and resize datatypes.
#include "datatypes/arithmetic.hpp"
#include "datatypes/definition.hpp"
#include "datatypes/functions.hpp"

namespace troupe::mpi {
namespace {

MPI_Datatype make_contiguous(CountWidth width, MPI_Count count, MPI_Datatype oldtype) {
  Contents contents(MPI_COMBINER_CONTIGUOUS, width);
  contents.add_count(checked_count(count));
  const TypeMap& old = contents.add_datatype(oldtype);
  return add_datatype(std::move(contents), repeat(old, count, old.extent()));
}

MPI_Datatype make_vector(int combiner, CountWidth width, MPI_Count count, MPI_Count blocklength,
                         MPI_Count stride, MPI_Datatype oldtype) {
  Contents contents(combiner, width);
  contents.add_count(checked_count(count));
  contents.add_count(checked_count(blocklength, "blocklength"));
  const TypeMap& old = contents.add_datatype(oldtype);
  if (combiner == MPI_COMBINER_HVECTOR) {
    contents.add_address(stride);
  } else {
    contents.add_count(stride);
    stride = count > 1 ? checked_product(stride, old.extent()) : 0;
  }
  return add_datatype(std::move(contents), repeat(repeat(old, blocklength, old.extent()), count, stride));
}

/// The blocks of an indexed datatype or a struct.
struct BlockList {
  template <class Length, class Displacement>
  BlockList(MPI_Count blocks, const Length* block_lengths, const Displacement* block_displacements)
      : count(checked_count(blocks)),
        lengths(checked_counts(block_lengths, blocks, "blocklengths")),
        displacements(checked_counts(block_displacements, blocks, "displacements")) {}

  [[nodiscard]] MPI_Count length(MPI_Count index) const {
    const MPI_Count value = lengths[index];
    if (value < 0) fail(MPI_ERR_COUNT, "blocklengths[{}] is {}, but must not be negative", index, value);
    return value;
  }

  MPI_Count count;
  Counts lengths;
  Counts displacements;
};

/// Makes any of the four indexed datatypes. The two that are called "block" have only one length in `blocks`.
MPI_Datatype make_indexed(int combiner, CountWidth width, const BlockList& blocks, MPI_Datatype oldtype) {
  const bool has_one_length =
      combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
  const bool is_in_bytes = combiner == MPI_COMBINER_HINDEXED || combiner == MPI_COMBINER_HINDEXED_BLOCK;
  if (has_one_length) checked_count(blocks.lengths[0], "blocklength");
  Contents contents(combiner, width);
  contents.add_count(blocks.count);
  contents.add_counts(blocks.lengths, has_one_length ? 1 : blocks.count);
  const TypeMap& old = contents.add_datatype(oldtype);
  const MPI_Aint unit = is_in_bytes ? 1 : old.extent();
  TypeMapBuilder builder;
  for (MPI_Count i = 0; i < blocks.count; ++i) {
    const MPI_Count displacement = blocks.displacements[i];
    is_in_bytes ? contents.add_address(displacement) : contents.add_count(displacement);
    const MPI_Count length = blocks.length(has_one_length ? 0 : i);
    if (length > 0) builder.add(old, checked_product(displacement, unit), length);
  }
  TypeMap map = builder.finish();
  // A reduction needs the kind of element even if there are none.
  map.element = old.element;
  return add_datatype(std::move(contents), std::move(map));
}

MPI_Datatype make_struct(CountWidth width, const BlockList& blocks, const MPI_Datatype* types) {
  const std::span<const MPI_Datatype> fields = checked_array(types, blocks.count, "types");
  Contents contents(MPI_COMBINER_STRUCT, width);
  contents.add_count(blocks.count);
  contents.add_counts(blocks.lengths, blocks.count);
  TypeMapBuilder builder;
  for (MPI_Count i = 0; i < blocks.count; ++i) {
    if (Handles<Datatype>::find(types[i]) == nullptr) {
      fail(MPI_ERR_TYPE, "types[{}] is {:#x}, which is not a valid datatype", i,
           static_cast<unsigned>(types[i]));
    }
    contents.add_address(blocks.displacements[i]);
    builder.add(contents.add_datatype(types[i]), blocks.displacements[i], blocks.length(i));
  }
  // As in MPICH, a struct of one datatype is the same as an indexed datatype, which has no padding.
  if (std::ranges::adjacent_find(fields, std::not_equal_to()) != fields.end()) builder.pad();
  return add_datatype(std::move(contents), builder.finish());
}

MPI_Datatype make_resized(CountWidth width, MPI_Datatype oldtype, MPI_Aint lb, MPI_Aint extent) {
  Contents contents(MPI_COMBINER_RESIZED, width);
  contents.add_address(lb);
  contents.add_address(extent);
  const TypeMap& old = contents.add_datatype(oldtype);
  return add_datatype(std::move(contents), resize(old, lb, extent));
}

}  // namespace

void type_contiguous(int count, MPI_Datatype oldtype, MPI_Datatype* newtype) {
  *newtype = make_contiguous(CountWidth::small, count, oldtype);
}

void type_contiguous_c(MPI_Count count, MPI_Datatype oldtype, MPI_Datatype* newtype) {
  *newtype = make_contiguous(CountWidth::large, count, oldtype);
}

void type_vector(int count, int blocklength, int stride, MPI_Datatype oldtype, MPI_Datatype* newtype) {
  *newtype = make_vector(MPI_COMBINER_VECTOR, CountWidth::small, count, blocklength, stride, oldtype);
}

void type_vector_c(MPI_Count count, MPI_Count blocklength, MPI_Count stride, MPI_Datatype oldtype,
                   MPI_Datatype* newtype) {
  *newtype = make_vector(MPI_COMBINER_VECTOR, CountWidth::large, count, blocklength, stride, oldtype);
}

void type_create_hvector(int count, int blocklength, MPI_Aint stride, MPI_Datatype oldtype,
                         MPI_Datatype* newtype) {
  *newtype = make_vector(MPI_COMBINER_HVECTOR, CountWidth::small, count, blocklength, stride, oldtype);
}

void type_create_hvector_c(MPI_Count count, MPI_Count blocklength, MPI_Count stride, MPI_Datatype oldtype,
                           MPI_Datatype* newtype) {
  *newtype = make_vector(MPI_COMBINER_HVECTOR, CountWidth::large, count, blocklength, stride, oldtype);
}

void type_indexed(int count, const int blocklengths[], const int displacements[], MPI_Datatype oldtype,
                  MPI_Datatype* newtype) {
  *newtype =
      make_indexed(MPI_COMBINER_INDEXED, CountWidth::small, {count, blocklengths, displacements}, oldtype);
}

void type_indexed_c(MPI_Count count, const MPI_Count blocklengths[], const MPI_Count displacements[],
                    MPI_Datatype oldtype, MPI_Datatype* newtype) {
  *newtype =
      make_indexed(MPI_COMBINER_INDEXED, CountWidth::large, {count, blocklengths, displacements}, oldtype);
}

void type_create_hindexed(int count, const int blocklengths[], const MPI_Aint displacements[],
                          MPI_Datatype oldtype, MPI_Datatype* newtype) {
  *newtype =
      make_indexed(MPI_COMBINER_HINDEXED, CountWidth::small, {count, blocklengths, displacements}, oldtype);
}

void type_create_hindexed_c(MPI_Count count, const MPI_Count blocklengths[], const MPI_Count displacements[],
                            MPI_Datatype oldtype, MPI_Datatype* newtype) {
  *newtype =
      make_indexed(MPI_COMBINER_HINDEXED, CountWidth::large, {count, blocklengths, displacements}, oldtype);
}

void type_create_indexed_block(int count, int blocklength, const int displacements[], MPI_Datatype oldtype,
                               MPI_Datatype* newtype) {
  *newtype = make_indexed(MPI_COMBINER_INDEXED_BLOCK, CountWidth::small, {count, &blocklength, displacements},
                          oldtype);
}

void type_create_indexed_block_c(MPI_Count count, MPI_Count blocklength, const MPI_Count displacements[],
                                 MPI_Datatype oldtype, MPI_Datatype* newtype) {
  *newtype = make_indexed(MPI_COMBINER_INDEXED_BLOCK, CountWidth::large, {count, &blocklength, displacements},
                          oldtype);
}

void type_create_hindexed_block(int count, int blocklength, const MPI_Aint displacements[],
                                MPI_Datatype oldtype, MPI_Datatype* newtype) {
  *newtype = make_indexed(MPI_COMBINER_HINDEXED_BLOCK, CountWidth::small,
                          {count, &blocklength, displacements}, oldtype);
}

void type_create_hindexed_block_c(MPI_Count count, MPI_Count blocklength, const MPI_Count displacements[],
                                  MPI_Datatype oldtype, MPI_Datatype* newtype) {
  *newtype = make_indexed(MPI_COMBINER_HINDEXED_BLOCK, CountWidth::large,
                          {count, &blocklength, displacements}, oldtype);
}

void type_create_struct(int count, const int blocklengths[], const MPI_Aint displacements[],
                        const MPI_Datatype types[], MPI_Datatype* newtype) {
  *newtype = make_struct(CountWidth::small, {count, blocklengths, displacements}, types);
}

void type_create_struct_c(MPI_Count count, const MPI_Count blocklengths[], const MPI_Count displacements[],
                          const MPI_Datatype types[], MPI_Datatype* newtype) {
  *newtype = make_struct(CountWidth::large, {count, blocklengths, displacements}, types);
}

void type_create_resized(MPI_Datatype oldtype, MPI_Aint lb, MPI_Aint extent, MPI_Datatype* newtype) {
  *newtype = make_resized(CountWidth::small, oldtype, lb, extent);
}

void type_create_resized_c(MPI_Datatype oldtype, MPI_Count lb, MPI_Count extent, MPI_Datatype* newtype) {
  *newtype = make_resized(CountWidth::large, oldtype, lb, extent);
}

}  // namespace troupe::mpi
