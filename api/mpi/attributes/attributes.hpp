// The values that a program stores on a communicator or a datatype, under keys of its own.
#pragma once

namespace troupe::mpi {

/// `owner` is the handle of the object that has these attributes, which the program's callbacks are given. If
/// a callback fails, the function throws.
class Attributes {
 public:
  /// Runs the copy callbacks, for the duplicate of an object.
  void copy_from(const Attributes& original, int original_owner);
  /// Runs the delete callbacks, the newest attribute's first.
  void clear(int owner);
};

}  // namespace troupe::mpi
