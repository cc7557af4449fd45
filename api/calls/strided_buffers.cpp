// The functions behind `strided` and `subarray`.
#include <fmt/format.h>

#include <algorithm>
#include <troupe/buffer.hpp>
#include <troupe/error.hpp>
#include <vector>

#include "platform/kernels/strided_layout.hpp"

namespace troupe::detail {

Shape shape_of(std::span<const Axis> axes, std::size_t item_bytes, std::size_t stride_unit) {
  if (item_bytes == 0)
    throw Error(ErrorCode::invalid_argument, "a strided buffer has items of no known type");
  if (std::ranges::count(axes, 0, &Axis::count) > 0) return {};
  std::vector<Axis> in_bytes(axes.begin(), axes.end());
  std::size_t count = 1;
  for (Axis& axis : in_bytes) {
    // The layout refuses the largest stride.
    if (__builtin_mul_overflow(axis.stride, stride_unit, &axis.stride)) axis.stride = PTRDIFF_MAX;
    count *= axis.count;
  }
  StridedLayout layout(in_bytes, item_bytes);
  return {count, layout.is_contiguous() ? nullptr : std::make_shared<const StridedLayout>(std::move(layout))};
}

std::pair<std::size_t, Shape> shape_of_subarray(std::size_t items, std::size_t item_bytes,
                                                std::span<const std::size_t> dimensions,
                                                std::span<const std::size_t> starts,
                                                std::span<const std::size_t> counts) {
  std::vector<Axis> axes(dimensions.size());
  std::size_t first = 0;
  std::size_t stride = 1;
  for (std::size_t d = dimensions.size(); d-- > 0;) {
    if (counts[d] > dimensions[d] || starts[d] > dimensions[d] - counts[d]) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("subarray: {} items from {} lie outside dimension {}, which has {}", counts[d],
                              starts[d], d, dimensions[d]));
    }
    axes[d] = {counts[d], static_cast<std::ptrdiff_t>(stride)};
    first += starts[d] * stride;
    if (__builtin_mul_overflow(stride, dimensions[d], &stride)) stride = SIZE_MAX;
  }
  if (stride > items) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("subarray: the dimensions are {}, but the array has only {} items",
                            fmt::join(dimensions, " x "), items));
  }
  Shape shape = shape_of(axes, item_bytes, item_bytes);
  return {shape.count == 0 ? 0 : first, std::move(shape)};
}

}  // namespace troupe::detail
