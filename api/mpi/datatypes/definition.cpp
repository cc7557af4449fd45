#include "datatypes/definition.hpp"

#include <iterator>

namespace troupe::mpi {

/// Freeing the last of a long chain of datatypes frees them all. The outermost destructor does that in a
/// loop, since recursion could overflow the stack.
Contents::~Contents() {
  static thread_local std::vector<std::shared_ptr<const Datatype>>* pending = nullptr;
  if (pending != nullptr) {
    std::ranges::move(datatypes, std::back_inserter(*pending));
    return;
  }
  pending = &datatypes;
  while (!datatypes.empty()) {
    const std::shared_ptr<const Datatype> last = std::move(datatypes.back());
    datatypes.pop_back();
  }
  pending = nullptr;
}

void Contents::add_integers(const int* values, int length, const char* name) {
  const std::span<const int> array = checked_array(values, length, name);
  integers.insert(integers.end(), array.begin(), array.end());
}

void Contents::add_count(MPI_Count value) {
  width_ == CountWidth::large ? large_counts.push_back(value) : integers.push_back(static_cast<int>(value));
}

void Contents::add_counts(Counts values, MPI_Count length) {
  for (MPI_Count i = 0; i < length; ++i) add_count(values[i]);
}

void Contents::add_address(MPI_Aint value) {
  (width_ == CountWidth::large ? large_counts : addresses).push_back(value);
}

const TypeMap& Contents::add_datatype(MPI_Datatype handle) {
  return datatypes.emplace_back(retain(Handles<Datatype>::get(handle)))->definition->map;
}

MPI_Datatype add_datatype(Contents&& contents, TypeMap map) {
  return Handles<Datatype>::add(std::make_unique<Datatype>(Definition{std::move(contents), std::move(map)}));
}

Datatype::Datatype(Definition&& source) : definition(std::make_unique<Definition>(std::move(source))) {
  const TypeMap& map = definition->map;
  size = map.layout.size();
  extent = map.extent();
  true_lb = map.true_bounds.lower.offset;
  true_extent = map.true_bounds.extent();
  is_dense = size == 0 || (map.layout.is_contiguous() && extent == map.size());
  element = map.element;
  axes = axes_of(map.layout);
  first_byte = map.layout.offset;
}

Datatype::~Datatype() = default;

}  // namespace troupe::mpi
