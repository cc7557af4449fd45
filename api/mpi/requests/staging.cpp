#include "requests/staging.hpp"

namespace troupe::mpi {

Staging::~Staging() = default;

std::span<std::byte> Staging::allocate(std::size_t bytes) {
  auto* const memory = new std::byte[bytes];
  keep(std::shared_ptr<std::byte[]>(memory));  // NOLINT(*-c-arrays)
  return {memory, bytes};
}

std::span<std::byte> Staging::pack(const Region& region) {
  const std::span<std::byte> packed = allocate(region.bytes());
  if (!packed.empty()) region.type->pack(region.address, region.count, packed.data());
  return packed;
}

void Staging::unpack_later(std::span<const std::byte> packed, const Region& region) {
  if (!packed.empty()) outputs_.push_back({packed, region.address, retain(*region.type)});
}

void Staging::finish(std::size_t limit) {
  if (work_) work_();
  for (const Output& output : outputs_)
    output.type->unpack(output.packed.first(std::min(limit, output.packed.size())), output.address);
}

}  // namespace troupe::mpi
