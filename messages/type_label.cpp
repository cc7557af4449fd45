#include "messages/type_label.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <troupe/buffer.hpp>

#include "messages/hash.hpp"

namespace troupe {
namespace {

constexpr std::uint32_t digest_bit = 1U << 31;
// A struct's label is its size under this byte, which is neither printable nor the start of a hash.
constexpr std::uint32_t record_mark = 1U << 24;

// The long names that Python, PyTorch and the HCCL API use. They are listed only so that an error can show
// the name instead of its hash.
constexpr std::array well_known_types{"complex32",       "complex64",      "complex128",
                                      "float8_e4m3fn",   "float8_e5m2",    "float8_e4m3fnuz",
                                      "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2",
                                      "hifloat8",        "int128",         "located"};

bool is_printable(char letter) { return letter >= ' ' && letter <= '~'; }

std::string recover_name(TypeLabel label) {
  const auto bits = static_cast<std::uint32_t>(label);
  if (bits / record_mark == 1) return fmt::format("a struct of {} bytes", bits % record_mark);
  std::string letters;
  for (std::uint32_t rest = bits; rest != 0; rest >>= 8) letters.insert(0, 1, static_cast<char>(rest & 0xff));
  // A hash has its top bit set, so it is never mistaken for printable characters.
  if (std::ranges::all_of(letters, is_printable)) return letters;
  const auto* const known =
      std::ranges::find(well_known_types, label, [](std::string_view name) { return label_of(name); });
  return known != well_known_types.end() ? *known : fmt::format("custom type {:08x}", bits);
}

}  // namespace

TypeLabel label_of(std::string_view type_name) {
  std::uint32_t bits = 0;
  if (type_name.size() <= sizeof bits && std::ranges::all_of(type_name, is_printable)) {
    for (const char letter : type_name) bits = bits << 8 | static_cast<std::uint8_t>(letter);
    return TypeLabel{bits};
  }
  std::uint64_t hash = 0;
  for (const char letter : type_name) hash = hash_combine(hash, static_cast<std::uint8_t>(letter));
  return TypeLabel{static_cast<std::uint32_t>(hash) | digest_bit};
}

TypeLabel label_of(const ItemType& item) {
  static const std::array<TypeLabel, 5> named{label_of("bool"), label_of("complex32"), label_of("complex64"),
                                              label_of("complex128"), label_of("located")};
  switch (item.kind) {
    case ItemType::Kind::elements: break;
    case ItemType::Kind::boolean: return named[0];
    case ItemType::Kind::complex: return named[item.bytes() == 16 ? 3 : item.bytes() == 8 ? 2 : 1];
    case ItemType::Kind::located: return named[4];
    case ItemType::Kind::record: return TypeLabel{record_mark | item.width % record_mark};
  }
  return TypeLabel::none;
}

std::uint64_t count_items(std::uint64_t elements, DataType type, TypeLabel label) {
  const auto bits = static_cast<std::uint32_t>(label);
  std::size_t width = bits / record_mark == 1 ? bits % record_mark : 1;
  if (label == label_of("complex32") || label == label_of("complex64") || label == label_of("complex128"))
    width = 2;
  if (label == label_of("located") && size_of(type) > 0) width = sizeof(Located<double>) / size_of(type);
  return width > 0 && elements % width == 0 ? elements / width : elements;
}

std::string describe(DataType type, TypeLabel label) {
  if (label == TypeLabel::none) return std::string(name_of(type));
  return fmt::format("{} (as {})", recover_name(label), name_of(type));
}

}  // namespace troupe
