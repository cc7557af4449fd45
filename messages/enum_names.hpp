// Generates the names of an enum's values at compile time, so that no list of them has to be kept in step.
// The enum must be scoped, and its values must count up from zero.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

namespace troupe {
namespace enum_detail {

// C++20 has no reflection, but GCC and Clang both spell a template's argument out in the function's
// signature. It ends in "Color::red]" for an enumerator, and in "(Color)7]" for a value that has no name.
template <auto value>
consteval const char* signature() {
  return __PRETTY_FUNCTION__;
}

template <class Enum, std::size_t index>
consteval std::string_view name_at() {
  std::string_view text = signature<static_cast<Enum>(index)>();
  text.remove_suffix(1);
  const std::size_t separator = text.find_last_of(":)");
  return text[separator] == ':' ? text.substr(separator + 1) : std::string_view();
}

/// Appends the indices 0, 1, 2... by recursion, until it reaches a value that has no name.
template <class Enum, std::size_t... indices>
consteval auto collect_names() {
  if constexpr (name_at<Enum, sizeof...(indices)>().empty()) {
    return std::array{name_at<Enum, indices>()...};
  } else {
    return collect_names<Enum, indices..., sizeof...(indices)>();
  }
}

}  // namespace enum_detail

/// The name of each enumerator, indexed by its value. The views are not null-terminated.
template <class Enum>
inline constexpr auto enum_names = enum_detail::collect_names<Enum>();

/// Returns "unknown" for a value that has no name, which a peer or a cast can produce.
template <class Enum>
constexpr std::string_view enum_name(Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < enum_names<Enum>.size() ? enum_names<Enum>[index] : "unknown";
}

}  // namespace troupe
