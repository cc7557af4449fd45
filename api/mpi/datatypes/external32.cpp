#include "datatypes/external32.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cstring>

#include "support/failure.hpp"

namespace troupe::mpi {
namespace {

static_assert(std::endian::native == std::endian::little);

#if LDBL_MANT_DIG == 113
using Binary128 = long double;
#else
using Binary128 = __float128;
#endif

/// The bytes of a `long double` that are not padding.
constexpr std::size_t long_double_bytes = LDBL_MANT_DIG == 64 ? 10 : sizeof(long double);

/// The sizes of one number, and how it is converted.
struct NumberFormat {
  /// What fills the high bytes of an integer that is widened.
  [[nodiscard]] std::byte extension(std::byte highest) const {
    return encoding == Encoding::signed_integer && highest >= std::byte{0x80} ? std::byte{0xff}
                                                                              : std::byte{0};
  }

  std::size_t size;
  std::size_t external_size;
  Encoding encoding;
};

[[noreturn]] void throw_too_wide(const NumberFormat& format, const std::byte* native) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, native, std::min(format.size, sizeof bits));
  fail(MPI_ERR_CONVERSION, "the value {} does not fit in the {} bytes that external32 gives its datatype",
       format.encoding == Encoding::signed_integer ? std::to_string(static_cast<std::int64_t>(bits))
                                                   : std::to_string(bits),
       format.external_size);
}

void encode_number(const NumberFormat& format, const std::byte* native, std::byte* external) {
  if (format.encoding == Encoding::long_double) {
    long double value = 0;
    std::memcpy(&value, native, sizeof value);
    const Binary128 wide = value;
    std::memcpy(external, &wide, sizeof wide);
    return std::reverse(external, external + sizeof wide);
  }
  std::reverse_copy(native, native + format.external_size, external);
  for (std::size_t i = format.external_size; i < format.size; ++i) {
    if (native[i] != format.extension(external[0])) throw_too_wide(format, native);
  }
}

void decode_number(const NumberFormat& format, const std::byte* external, std::byte* native) {
  std::reverse_copy(external, external + format.external_size, native);
  std::fill(native + format.external_size, native + format.size, format.extension(external[0]));
  if (format.encoding == Encoding::long_double) {
    Binary128 wide = 0;
    std::memcpy(&wide, native, sizeof wide);
    const auto value = static_cast<long double>(wide);
    std::memset(native, 0, format.size);
    std::memcpy(native, &value, long_double_bytes);
  }
}

/// Calls `visit(format, packed offset, external offset)` for each number. It keeps a stack of its own, since
/// structs may be nested to any depth.
template <class Visit>
void for_each_number(const TypeSignature& signature, std::size_t count, Visit visit) {
  struct Frame {
    const Sequence* sequence;
    std::size_t remaining;
    std::size_t next_part = 0;
  };
  std::vector<Frame> stack{{signature.sequence.get(), count * signature.count}};
  std::size_t packed = 0;
  std::size_t external = 0;
  while (!stack.empty()) {
    Frame& frame = stack.back();
    const Sequence* const sequence = frame.sequence;
    if (frame.remaining == 0) {
      stack.pop_back();
    } else if (sequence->parts.empty()) {
      const NumberFormat format{sequence->size / sequence->numbers,
                                sequence->external_size / sequence->numbers, sequence->encoding};
      for (std::size_t i = 0; i < frame.remaining * sequence->numbers; ++i) {
        visit(format, packed, external);
        packed += format.size;
        external += format.external_size;
      }
      frame.remaining = 0;
    } else if (frame.next_part == sequence->parts.size()) {
      frame.next_part = 0;
      --frame.remaining;
    } else {
      const TypeSignature& part = sequence->parts[frame.next_part++];
      stack.push_back({part.sequence.get(), part.count});
    }
  }
}

}  // namespace

void to_external32(const TypeSignature& signature, std::size_t count, const std::byte* packed,
                   std::byte* external) {
  for_each_number(signature, count, [&](const NumberFormat& format, std::size_t from, std::size_t to) {
    encode_number(format, packed + from, external + to);
  });
}

void from_external32(const TypeSignature& signature, std::size_t count, const std::byte* external,
                     std::byte* packed) {
  for_each_number(signature, count, [&](const NumberFormat& format, std::size_t to, std::size_t from) {
    decode_number(format, external + from, packed + to);
  });
}

}  // namespace troupe::mpi
