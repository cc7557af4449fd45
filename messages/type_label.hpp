// A caller's name for a type that DataType lacks, in the four bytes that a signature has for it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <troupe/types.hpp>

namespace troupe {

/// A short name such as ">f4" is held letter by letter, and any other as a digest.
enum class TypeLabel : std::uint32_t { none };

/// `none` for an empty name. Allocates nothing.
TypeLabel label_of(std::string_view type_name);

/// Such as "fp32" or "complex64 (as fp32)". A name that cannot be told from its digest reads
/// "custom type 9c1185a5 (as byte)".
std::string describe(DataType type, TypeLabel label);

}  // namespace troupe
