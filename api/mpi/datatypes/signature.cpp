#include "datatypes/signature.hpp"

#include "datatypes/arithmetic.hpp"

namespace troupe::mpi {
namespace {

/// Takes `amount`, in the measure `from`, off the start of a repeated sequence, and returns the same in the
/// measure `to`. Leaves in `amount` what is less than an element.
std::size_t convert_measure(const Sequence* sequence, std::size_t& amount, std::size_t Sequence::* from,
                            std::size_t Sequence::* to) {
  MPI_Aint result = 0;
  const auto take = [&](const Sequence& taken, std::size_t count) {
    result = checked_sum(result, checked_product(count, taken.*to));
    amount -= count * taken.*from;
  };
  while (true) {
    take(*sequence, amount / sequence->*from);
    if (amount == 0 || sequence->parts.empty()) return result;
    const TypeSignature* part = sequence->parts.data();
    for (; part->count * (*part->sequence).*from <= amount; ++part) take(*part->sequence, part->count);
    sequence = part->sequence.get();
  }
}

}  // namespace

std::size_t TypeSignature::size() const { return count > 0 ? count * sequence->size : 0; }
std::size_t TypeSignature::external_size() const { return count > 0 ? count * sequence->external_size : 0; }
std::size_t TypeSignature::elements() const { return count > 0 ? count * sequence->elements : 0; }

std::optional<std::size_t> TypeSignature::elements_in(std::size_t bytes) const {
  const std::size_t whole = convert_measure(sequence.get(), bytes, &Sequence::size, &Sequence::elements);
  return bytes == 0 ? std::optional(whole) : std::nullopt;
}

std::size_t TypeSignature::bytes_in(std::size_t element_count) const {
  return convert_measure(sequence.get(), element_count, &Sequence::elements, &Sequence::size);
}

void TypeSignatureBuilder::add(const TypeSignature& signature, std::size_t count) {
  count *= signature.count;
  if (count == 0) return;
  if (!parts_.empty() && parts_.back().sequence == signature.sequence) {
    parts_.back().count += count;
  } else {
    parts_.push_back({count, signature.sequence});
  }
}

TypeSignature TypeSignatureBuilder::finish() {
  if (parts_.empty()) return {};
  if (parts_.size() == 1) return parts_.front();
  Sequence whole{.parts = std::move(parts_)};
  for (const TypeSignature& part : whole.parts) {
    whole.size += part.size();
    whole.external_size += part.external_size();
    whole.elements += part.elements();
  }
  return {1, std::make_shared<Sequence>(std::move(whole))};
}

}  // namespace troupe::mpi
