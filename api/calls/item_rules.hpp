// The rules for item types and operators, which collectives share with the local `combine`.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <troupe/operator.hpp>

namespace troupe::detail {

/// Whether the element type is known, and the width suits the kind.
bool is_valid(const ItemType& item);

/// Returns, for example, "fp32" or "arrays of 3 int32".
std::string describe_items(const ItemType& item);

/// Says why `op` cannot reduce these items, which the argument `buffer` holds. Returns nothing if it can.
std::optional<std::string> operator_problem(const Operator& op, const ItemType& item,
                                            std::string_view buffer);

/// Whether the operator's kernel counts items, and not elements.
bool needs_whole_items(const Operator& op, const ItemType& item);

}  // namespace troupe::detail
