// The part of a datatype that only this folder needs: how the program made it, and the type map that
// resulted.
#pragma once

#include "datatypes/datatype.hpp"
#include "datatypes/type_map.hpp"
#include "support/arguments.hpp"

namespace troupe::mpi {

/// Whether the program has called a constructor's form for large counts, whose name ends in _c.
enum class CountWidth { small, large };

/// A constructor's arguments, sorted as MPI_Type_get_contents returns them. Each function appends.
class Contents {
 public:
  explicit Contents(int constructor, CountWidth width = CountWidth::small)
      : combiner(constructor), width_(width) {}
  Contents(Contents&&) = default;
  ~Contents();

  /// Appends what is an `int` in both forms of the constructor.
  void add_integers(std::initializer_list<int> values) { integers.insert(integers.end(), values); }
  void add_integers(const int* values, int length, const char* name);
  void add_count(MPI_Count value);
  void add_counts(Counts values, MPI_Count length);
  void add_address(MPI_Aint value);
  /// Keeps the datatype alive, and returns its type map.
  const TypeMap& add_datatype(MPI_Datatype handle);

  int combiner;
  std::vector<int> integers;
  std::vector<MPI_Aint> addresses;
  std::vector<MPI_Count> large_counts;
  std::vector<std::shared_ptr<const Datatype>> datatypes;

 private:
  CountWidth width_;
};

struct Definition {
  /// This comes first so that it is destroyed last. The older datatypes then still hold their nodes of `map`,
  /// and its destruction does not recurse into them.
  Contents contents;
  TypeMap map;
};

/// Makes a derived datatype, and returns its handle.
MPI_Datatype add_datatype(Contents&& contents, TypeMap map);

inline const TypeMap& type_map_of(MPI_Datatype handle) {
  return Handles<Datatype>::get(handle).definition->map;
}

/// Returns the program's array `name`, which may be null only if it is empty.
template <class T>
Counts checked_counts(const T* values, MPI_Count length, const char* name) {
  if (length > 0) require_pointer(values, name);
  return values;
}

}  // namespace troupe::mpi
