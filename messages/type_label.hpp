// Labels for element types that DataType lacks, such as NumPy's complex64. Such data is sent as another type.
// Its label goes in the call's signature, which ranks compare, so that they still notice when they disagree
// on the type.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <troupe/types.hpp>

namespace troupe {

/// A type's name in four bytes. A name of up to four characters, such as ">f4", is stored as it is. Any other
/// name is stored as a hash.
enum class TypeLabel : std::uint32_t { none };

/// Returns `none` for an empty name. Does not allocate.
TypeLabel label_of(std::string_view type_name);

/// Describes a type for an error message, such as "fp32" or "complex64 (as fp32)". If the name cannot be
/// recovered from its hash, the text reads like "custom type 9c1185a5 (as byte)".
std::string describe(DataType type, TypeLabel label);

}  // namespace troupe
