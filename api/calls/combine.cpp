// `combine`, which runs a reduction's kernel on local buffers.
#include <fmt/core.h>

#include <troupe/error.hpp>

#include "api/calls/item_rules.hpp"
#include "platform/kernels/kernels.hpp"

namespace troupe {
namespace {

[[noreturn]] void refuse_operands(std::string_view problem) {
  throw Error(ErrorCode::invalid_argument, fmt::format("combine: {}", problem));
}

void check_operand(const ConstBuffer& buffer, std::string_view name, const Buffer& out) {
  const auto refuse_if = [name](bool is_wrong, std::string_view problem) {
    if (is_wrong) refuse_operands(fmt::format("{} {}", name, problem));
  };
  const ItemType& item = buffer.item_type();
  refuse_if(!detail::is_valid(item), "has no known type");
  if (buffer.count() != out.count())
    refuse_operands(fmt::format("{} has {} items, but out has {}", name, buffer.count(), out.count()));
  if (buffer.count() == 0) return;
  if (item != out.item_type()) {
    refuse_operands(fmt::format("{} holds {}, but out holds {}", name, detail::describe_items(item),
                                detail::describe_items(out.item_type())));
  }
  const auto start = reinterpret_cast<std::uintptr_t>(buffer.data());
  const auto out_start = reinterpret_cast<std::uintptr_t>(out.data());
  refuse_if(start == 0, "is null");
  refuse_if(buffer.count() >= View::most_elements / item.width, "has more elements than any memory holds");
  refuse_if(buffer.layout() || buffer.space() != MemorySpace::host, "must be contiguous and in host memory");
  refuse_if(start % size_of(item.element) != 0, "is not aligned to its elements");
  refuse_if(start != out_start && start < out_start + out.bytes() && out_start < start + out.bytes(),
            "overlaps out, but is not the same memory");
}

}  // namespace

void combine(const ConstBuffer& left, const ConstBuffer& right, const Buffer& out, const Operator& op) {
  check_operand(out, "out", out);
  check_operand(left, "left", out);
  check_operand(right, "right", out);
  const ItemType& item = out.item_type();
  if (const std::optional<std::string> problem = detail::operator_problem(op, item, "out"))
    refuse_operands(*problem);
  if (out.count() == 0) return;

  const std::array sources{kernels::Source{static_cast<const std::byte*>(left.data()), false},
                           kernels::Source{static_cast<const std::byte*>(right.data()), false}};
  const std::array sinks{kernels::Sink{static_cast<std::byte*>(out.data()), false, false}};
  if (op.user()) {
    kernels::reduce_with(*op.user(), sources, sinks, out.count());
  } else if (detail::needs_whole_items(op, item)) {
    kernels::find_item_reduction(item.element, op.built_in()).run(sources, sinks, out.count(), 2);
  } else {
    kernels::find_reduction(item.element, op.built_in()).run(sources, sinks, out.count() * item.width, 2);
  }
}

}  // namespace troupe
