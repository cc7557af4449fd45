// Labels for element types that Troupe's DataType enum lacks, such as NumPy's complex64. Such data is sent as
// a stand-in type, such as pairs of fp32. The label goes in the description of the call that ranks compare
// (signature.hpp), so that they still notice when they disagree on the real type.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <troupe/types.hpp>

namespace troupe {

struct ItemType;

/// A type's name in four bytes. A name of up to four characters, such as NumPy's ">f4", is stored as it is.
/// Any other name is stored as a hash. `none` means that the DataType is the real type.
enum class TypeLabel : std::uint32_t { none };

/// Returns `none` for an empty name. Does not allocate.
TypeLabel label_of(std::string_view type_name);

/// The label of a C++ item type. A struct's has only its size, since its name may differ between programs.
TypeLabel label_of(const ItemType& item);

/// Turns a number of elements into one of items, if the label shows how many elements an item has.
std::uint64_t count_items(std::uint64_t elements, DataType type, TypeLabel label);

/// Describes a type for an error message, such as "fp32" or "complex64 (as fp32)". A hash is turned back into
/// a name only for a fixed list of well-known types. Any other reads like "custom type 9c1185a5 (as byte)".
std::string describe(DataType type, TypeLabel label);

}  // namespace troupe
