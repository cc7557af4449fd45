// A type signature is the sequence of a datatype's elements, without their places. It tells what packed bytes
// mean, which matters only for counting elements and for converting them to external32.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

namespace troupe::mpi {

/// How an element is converted to external32.
enum class Encoding { signed_integer, unsigned_integer, ieee_float, long_double };

struct Sequence;

/// `count` repetitions of a sequence, which may be null if the count is 0.
struct TypeSignature {
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] std::size_t external_size() const;
  [[nodiscard]] std::size_t elements() const;

  /// The number of elements in so many packed bytes, or nothing if the bytes end within an element.
  [[nodiscard]] std::optional<std::size_t> elements_in(std::size_t bytes) const;
  /// The opposite of `elements_in`. For both, the signature must not be empty, and is repeated as needed.
  [[nodiscard]] std::size_t bytes_in(std::size_t element_count) const;

  std::size_t count = 0;
  std::shared_ptr<const Sequence> sequence{};
};

/// One element, or else several parts.
struct Sequence {
  std::size_t size = 0;
  std::size_t external_size = 0;
  std::size_t elements = 0;
  /// An element holds one number, or two if it is complex.
  std::size_t numbers = 0;
  Encoding encoding = Encoding::unsigned_integer;
  std::vector<TypeSignature> parts{};
};

/// Puts signatures one after another. The caller must have checked that the size does not overflow.
class TypeSignatureBuilder {
 public:
  void add(const TypeSignature& signature, std::size_t count);
  TypeSignature finish();

 private:
  std::vector<TypeSignature> parts_;
};

}  // namespace troupe::mpi
