// Adds range checks to JSON decoding. Include this header before using NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE,
// and the generated `from_json` throws a protocol error for a number that does not fit its integer or enum
// field. The JSON library alone would cast the number, which wraps an integer and is undefined for a large
// floating-point value.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>
#include <string>
#include <troupe/error.hpp>
#include <type_traits>
#include <utility>

namespace troupe {

/// Whether `json` can be stored in a T without changing its value. A container is checked element by element.
template <class T>
bool can_hold(const nlohmann::json& json) {
  if constexpr (std::is_enum_v<T>) {
    return can_hold<std::underlying_type_t<T>>(json);
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    if (json.is_number_unsigned()) return std::in_range<T>(json.get<std::uint64_t>());
    return json.is_number_integer() && std::in_range<T>(json.get<std::int64_t>());
  } else if constexpr (std::ranges::range<T> && !std::is_same_v<T, std::string>) {
    return std::all_of(json.begin(), json.end(), can_hold<std::ranges::range_value_t<T>>);
  } else {
    return true;
  }
}

/// Reads the member `name` of `object` into `field`. Throws if it is missing or does not fit.
template <class T>
void read_field(const nlohmann::json& object, const char* name, T& field) {
  const nlohmann::json& json = object.at(name);
  if (!can_hold<T>(json)) {
    throw Error(ErrorCode::protocol, std::string("a control message is malformed (its \"") + name +
                                         "\" is no whole number in range)");
  }
  json.get_to(field);
}

}  // namespace troupe

// NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE expands this macro for each field, with these variables in scope.
#undef NLOHMANN_JSON_FROM
#define NLOHMANN_JSON_FROM(field) read_field(nlohmann_json_j, #field, nlohmann_json_t.field);
