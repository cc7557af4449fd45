#include "datatypes/type_map.hpp"

#include <algorithm>
#include <functional>

#include "datatypes/arithmetic.hpp"

namespace troupe::mpi {
namespace {

template <class IsFurther>
void widen(Bound& bound, const Bound& other, IsFurther is_further) {
  if (other.origin == bound.origin ? is_further(other.offset, bound.offset) : other.origin > bound.origin) {
    bound = other;
  }
}

}  // namespace

Bounds Bounds::repeated(MPI_Aint displacement, MPI_Count count, MPI_Aint stride) const {
  if (count == 0 || lower.origin == Bound::Origin::none) return {};
  const MPI_Aint last = checked_sum(displacement, checked_product(count - 1, stride));
  return {{checked_sum(lower.offset, std::min(displacement, last)), lower.origin},
          {checked_sum(upper.offset, std::max(displacement, last)), upper.origin}};
}

void Bounds::include(const Bounds& other) {
  widen(lower, other.lower, std::less());
  widen(upper, other.upper, std::greater());
}

MPI_Aint Bounds::extent() const { return checked_difference(upper.offset, lower.offset); }

TypeMap repeat(const TypeMap& map, MPI_Count count, MPI_Aint stride) {
  TypeMap result{.element = map.element};
  if (count == 0) return result;
  checked_product(count, map.size());
  result.bounds = map.bounds.repeated(0, count, stride);
  result.true_bounds = map.true_bounds.repeated(0, count, stride);
  result.alignment = map.alignment;
  result.layout = repeat(map.layout, count, stride);
  result.signature = {count * map.signature.count, map.signature.sequence};
  return result;
}

TypeMap resize(TypeMap map, MPI_Aint lb, MPI_Aint extent) {
  map.bounds = {{lb, Bound::Origin::data}, {checked_sum(lb, extent), Bound::Origin::data}};
  return map;
}

void TypeMapBuilder::add(const TypeMap& map, MPI_Aint displacement, MPI_Count count) {
  const MPI_Aint extent = map.extent();
  const MPI_Aint bytes = checked_product(count, map.size());
  whole_.bounds.include(map.bounds.repeated(displacement, count, extent));
  if (size_ == 0) whole_.element = map.element;
  if (bytes == 0) return;
  if (map.element != whole_.element) whole_.element = MPI_DATATYPE_NULL;
  size_ = checked_sum(size_, bytes);
  whole_.true_bounds.include(map.true_bounds.repeated(displacement, count, extent));
  // The layout takes the distances between its pieces, none of which is more than this.
  checked_difference(whole_.true_bounds.upper.offset, whole_.true_bounds.lower.offset);
  whole_.alignment = std::max(whole_.alignment, map.alignment);
  layout_.add(map.layout, displacement, count, extent);
  signature_.add(map.signature, count);
}

TypeMap TypeMapBuilder::finish() {
  for (Bound* const bound : {&whole_.bounds.lower, &whole_.bounds.upper}) {
    bound->origin = std::min(bound->origin, Bound::Origin::data);
  }
  whole_.layout = layout_.finish();
  whole_.signature = signature_.finish();
  return std::move(whole_);
}

void TypeMapBuilder::pad() {
  auto& [lower, upper] = whole_.bounds;
  if (lower.origin == Bound::Origin::marker || upper.origin == Bound::Origin::marker) return;
  const MPI_Aint excess = whole_.extent() % whole_.alignment;
  if (excess > 0) upper.offset = checked_sum(upper.offset, whole_.alignment - excess);
}

}  // namespace troupe::mpi
