// A type map is the standard's name for all that a datatype describes: its elements, their places, and its
// bounds. Every constructor is built from the three operations here, which also check for overflow.
//
// The bounds of a struct are MPICH's, because programs that were built for MPICH rely on them. They cover
// every field. In the standard, a field that has been resized would hide the bounds of the fields that have
// not.
#pragma once

#include "datatypes/layout.hpp"
#include "datatypes/signature.hpp"

namespace troupe::mpi {

/// A lower or an upper bound. When type maps are combined, only the bounds of the strongest origin count.
struct Bound {
  /// A marker is MPI_LB or MPI_UB.
  enum class Origin { none, data, marker };

  MPI_Aint offset = 0;
  Origin origin = Origin::none;
};

struct Bounds {
  /// The bounds of `count` copies, each `stride` after the one before, of which the first is at
  /// `displacement`.
  [[nodiscard]] Bounds repeated(MPI_Aint displacement, MPI_Count count, MPI_Aint stride) const;
  void include(const Bounds& other);
  [[nodiscard]] MPI_Aint extent() const;

  Bound lower{};
  Bound upper{};
};

struct TypeMap {
  [[nodiscard]] MPI_Aint size() const { return static_cast<MPI_Aint>(layout.size()); }
  [[nodiscard]] MPI_Aint extent() const { return bounds.extent(); }

  Layout layout{};
  TypeSignature signature{};
  Bounds bounds{};
  /// The bounds of the data alone.
  Bounds true_bounds{};
  /// The strictest alignment of any element.
  MPI_Aint alignment = 1;
  /// The value of `Datatype::element`.
  MPI_Datatype element = MPI_DATATYPE_NULL;
};

/// Returns `count` copies, each `stride` bytes after the one before.
TypeMap repeat(const TypeMap& map, MPI_Count count, MPI_Aint stride);
TypeMap resize(TypeMap map, MPI_Aint lb, MPI_Aint extent);

/// Puts type maps one after another.
class TypeMapBuilder {
 public:
  /// Appends `count` copies of the map, one extent apart.
  void add(const TypeMap& map, MPI_Aint displacement, MPI_Count count = 1);
  TypeMap finish();
  /// Pads the extent, as a C compiler pads a struct, unless a marker has set a bound.
  void pad();

 private:
  TypeMap whole_;
  MPI_Aint size_ = 0;
  LayoutBuilder layout_;
  TypeSignatureBuilder signature_;
};

}  // namespace troupe::mpi
