// The operators of reductions, and how the engine applies them to packed items.
#pragma once

#include <functional>
#include <troupe/operator.hpp>

#include "datatypes/datatype.hpp"
#include "support/handles.hpp"

namespace troupe::mpi {

class Op : public Object {
 public:
  static constexpr HandleKind kind{MPI_OP_NULL, MPI_ERR_OP, "operator"};

  using Function = std::function<void(void* in, void* inout, MPI_Count count, MPI_Datatype datatype)>;

  /// Empty in the predefined operators.
  Function function;
  bool is_commutative = true;
};

/// An MPI operator on one datatype, in the engine's terms.
struct Reducer {
  Operator op;
  /// What the operator combines. For a predefined operator, that is one element of the datatype.
  ItemType item;
  /// The number of those in one item of the datatype.
  std::size_t per_item = 1;
};

/// Throws if the operator does not apply to the datatype.
Reducer predefined_reducer(MPI_Op op, const Datatype& type);
Reducer user_reducer(const Op& op, const Datatype& type);

inline Reducer reducer_of(MPI_Op handle, const Datatype& type) {
  const Op& op = Handles<Op>::get(handle);
  return op.is_predefined ? predefined_reducer(handle, type) : user_reducer(op, type);
}

}  // namespace troupe::mpi
