// The key of an attribute, with the callbacks that copy and delete its values.
#pragma once

#include "support/handles.hpp"

namespace troupe::mpi {

/// Each attribute retains its key, so the callbacks still run after the program has freed the handle.
class Keyval : public Object {
 public:
  static constexpr HandleKind kind{MPI_KEYVAL_INVALID, MPI_ERR_KEYVAL, "keyval"};

  /// The kind of object that the key was made for.
  const HandleKind* owner_kind = nullptr;
  /// Null if a duplicate does not get the attribute.
  MPI_Copy_function* copy_function = nullptr;
  /// May be null.
  MPI_Delete_function* delete_function = nullptr;
  void* extra_state = nullptr;
};

}  // namespace troupe::mpi
