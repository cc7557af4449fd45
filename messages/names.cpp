// The names of enumerators, as they appear in messages and logs. They are generated from the enums.
#include <troupe/types.hpp>

#include "messages/enum_names.hpp"
#include "messages/signature.hpp"

namespace troupe {

std::string_view name_of(DataType type) { return enum_name(type); }
std::string_view name_of(ReduceOp op) {
  if (op == user_ordered_op) return "user-defined";
  return op == user_commutative_op ? "user-defined and commutative" : enum_name(op);
}
std::string_view name_of(ErrorCode code) { return enum_name(code); }
std::string_view name_of(CallKind collective) { return enum_name(collective); }

}  // namespace troupe
