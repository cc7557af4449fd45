#include "api/calls/item_rules.hpp"

#include <fmt/core.h>

#include "messages/type_label.hpp"
#include "platform/kernels/kernels.hpp"

namespace troupe::detail {
namespace {

bool applies_to_items(ReduceOp op, const ItemType& item) {
  const bool needs_location = op == ReduceOp::min_loc || op == ReduceOp::max_loc;
  switch (item.kind) {
    case ItemType::Kind::located: return needs_location && item.element != DataType::byte;
    case ItemType::Kind::complex:
      return op == ReduceOp::prod
                 ? item.element == DataType::fp32 || item.element == DataType::fp64
                 : (op == ReduceOp::sum || op == ReduceOp::avg) && kernels::applies(op, item.element);
    case ItemType::Kind::record: return op >= ReduceOp::bit_and && op <= ReduceOp::bit_xor;
    default: return kernels::applies(op, item.element);
  }
}

}  // namespace

bool is_valid(const ItemType& item) {
  if (size_of(item.element) == 0) return false;
  if (item.kind == ItemType::Kind::complex) return item.width == 2;
  return item.kind == ItemType::Kind::located ? item.bytes() == sizeof(Located<double>) : item.width > 0;
}

std::string describe_items(const ItemType& item) {
  if (item.kind == ItemType::Kind::elements && item.width > 1)
    return fmt::format("arrays of {} {}", item.width, name_of(item.element));
  return describe(item.element, label_of(item));
}

std::optional<std::string> operator_problem(const Operator& op, const ItemType& item,
                                            std::string_view buffer) {
  const std::shared_ptr<const UserOperator>& user = op.user();
  if (!user) {
    if (applies_to_items(op.built_in(), item)) return std::nullopt;
    return fmt::format("op is {}, which does not apply to {}", name_of(op.built_in()), describe_items(item));
  }
  if (!user->combine) return "op has no function";
  if (user->item_bytes != item.bytes())
    return fmt::format("op is for items of {} bytes, but {} has items of {}", user->item_bytes, buffer,
                       item.bytes());
  if (user->item_type && *user->item_type != item)
    return fmt::format("op is for {}, but {} holds {}", describe_items(*user->item_type), buffer,
                       describe_items(item));
  if (user->item_bytes > UserOperator::max_item_bytes)
    return fmt::format("op is for items of {} bytes, but the limit is {}", user->item_bytes,
                       UserOperator::max_item_bytes);
  return std::nullopt;
}

bool needs_whole_items(const Operator& op, const ItemType& item) {
  return op.user() || item.kind == ItemType::Kind::located ||
         (item.kind == ItemType::Kind::complex && op.built_in() == ReduceOp::prod);
}

}  // namespace troupe::detail
