#include "platform/kernels/strided_layout.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <ranges>
#include <troupe/error.hpp>
#include <type_traits>

namespace troupe {
namespace {

std::ptrdiff_t reach_of(const Axis& axis) {
  return static_cast<std::ptrdiff_t>(axis.count - 1) * axis.stride;
}

std::intptr_t address_of(const MemoryRegion& region, std::size_t packed_offset = 0) {
  const auto first = reinterpret_cast<std::intptr_t>(region.first);
  return first + (region.layout != nullptr ? region.layout->position(packed_offset)
                                           : static_cast<std::ptrdiff_t>(packed_offset));
}

std::span<const Axis> axes_of(const MemoryRegion& region) {
  return region.layout != nullptr ? region.layout->axes() : std::span<const Axis>();
}

std::size_t run_bytes_of(const MemoryRegion& region) {
  return region.layout != nullptr ? region.layout->run_bytes() : region.bytes;
}

struct Interval {
  std::intptr_t low;
  std::intptr_t high;
};

// Returns addresses that cover the region's, if addresses that differ by a multiple of `period` count as
// equal. A period of 0 makes none equal.
Interval footprint(const MemoryRegion& region, std::ptrdiff_t period) {
  Interval covered{address_of(region), address_of(region) + static_cast<std::intptr_t>(run_bytes_of(region))};
  for (const Axis& axis : axes_of(region)) {
    if (period == 0 || axis.stride % period != 0)
      (axis.stride < 0 ? covered.low : covered.high) += reach_of(axis);
  }
  return covered;
}

bool are_disjoint_modulo(std::ptrdiff_t period, const MemoryRegion& one, const MemoryRegion& other) {
  const Interval first = footprint(one, period);
  const Interval second = footprint(other, period);
  if (period == 0) return first.high <= second.low || second.high <= first.low;
  const std::intptr_t distance = ((second.low - first.low) % period + period) % period;
  return distance >= first.high - first.low && distance + (second.high - second.low) <= period;
}

}  // namespace

StridedLayout::StridedLayout(std::span<const Axis> axes, std::size_t item_bytes) : run_bytes_(item_bytes) {
  // The sums are in floating point, where they cannot overflow.
  auto spanned = static_cast<double>(item_bytes);
  double packed = spanned;
  for (const Axis& axis : axes) {
    spanned += static_cast<double>(axis.count - 1) * std::abs(static_cast<double>(axis.stride));
    packed *= static_cast<double>(axis.count);
  }
  if (std::max(spanned, packed) >= static_cast<double>(View::most_elements))
    throw Error(ErrorCode::invalid_argument, "a strided buffer spans more bytes than any memory holds");

  for (const Axis& axis : axes | std::views::reverse) {
    if (axis.count == 1) continue;
    if (axes_.empty() && axis.stride == static_cast<std::ptrdiff_t>(run_bytes_)) {
      run_bytes_ *= axis.count;
    } else if (!axes_.empty() && axis.stride == reach_of(axes_.back()) + axes_.back().stride) {
      axes_.back().count *= axis.count;
    } else {
      axes_.push_back(axis);
    }
  }
  std::ranges::reverse(axes_);
  high_ = static_cast<std::ptrdiff_t>(run_bytes_);
  for (const Axis& axis : axes_) (axis.stride < 0 ? low_ : high_) += reach_of(axis);
}

// Each stride must step over everything that the smaller strides reach.
bool StridedLayout::has_distinct_items() const {
  return std::ranges::all_of(axes_, [this](const Axis& axis) {
    auto covered = static_cast<std::ptrdiff_t>(run_bytes_);
    for (const Axis& other : axes_) {
      if (&other != &axis && std::abs(other.stride) <= std::abs(axis.stride))
        covered += std::abs(reach_of(other));
    }
    return std::abs(axis.stride) >= covered;
  });
}

std::ptrdiff_t StridedLayout::position(std::size_t packed_offset) const {
  auto found = static_cast<std::ptrdiff_t>(packed_offset % run_bytes_);
  std::size_t run = packed_offset / run_bytes_;
  for (const Axis& axis : axes_ | std::views::reverse) {
    found += static_cast<std::ptrdiff_t>(run % axis.count) * axis.stride;
    run /= axis.count;
  }
  return found;
}

// Calls `copy(position, done, length)` for each run, or part of a run at either end, where `done` counts the
// bytes before it. For runs of one number, `length` is a constant, so that the copy is one instruction.
template <class Copy>
void StridedLayout::for_each_run(std::size_t packed_offset, std::size_t bytes, Copy copy) const {
  const Axis row = axes_.back();
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t offset = packed_offset + done;
    const std::ptrdiff_t start = position(offset);
    const std::size_t runs =
        std::min((bytes - done) / run_bytes_, row.count - offset / run_bytes_ % row.count);
    if (offset % run_bytes_ != 0 || runs == 0) {
      const std::size_t length = std::min(run_bytes_ - offset % run_bytes_, bytes - done);
      copy(start, done, length);
      done += length;
      continue;
    }
    const auto copy_row = [&](auto length) {
      for (std::size_t run = 0; run < runs; ++run)
        copy(start + static_cast<std::ptrdiff_t>(run) * row.stride, done + run * length, length);
    };
    switch (run_bytes_) {
      case 1: copy_row(std::integral_constant<std::size_t, 1>()); break;
      case 2: copy_row(std::integral_constant<std::size_t, 2>()); break;
      case 4: copy_row(std::integral_constant<std::size_t, 4>()); break;
      case 8: copy_row(std::integral_constant<std::size_t, 8>()); break;
      case 16: copy_row(std::integral_constant<std::size_t, 16>()); break;
      default: copy_row(run_bytes_);
    }
    done += runs * run_bytes_;
  }
}

void StridedLayout::pack(const std::byte* first, std::size_t packed_offset,
                         std::span<std::byte> packed) const {
  for_each_run(packed_offset, packed.size(),
               [first, to = packed.data()](std::ptrdiff_t at, std::size_t done, auto length) {
                 std::memcpy(to + done, first + at, length);
               });
}

void StridedLayout::unpack(std::byte* first, std::size_t packed_offset,
                           std::span<const std::byte> packed) const {
  for_each_run(packed_offset, packed.size(),
               [first, from = packed.data()](std::ptrdiff_t at, std::size_t done, auto length) {
                 std::memcpy(first + at, from + done, length);
               });
}

bool may_overlap(const MemoryRegion& one, const MemoryRegion& other) {
  if (one.bytes == 0 || other.bytes == 0 || are_disjoint_modulo(0, one, other)) return false;
  const auto separates = [&](const Axis& axis) {
    return are_disjoint_modulo(std::abs(axis.stride), one, other);
  };
  return std::ranges::none_of(axes_of(one), separates) && std::ranges::none_of(axes_of(other), separates);
}

bool is_part_of(const MemoryRegion& part, const MemoryRegion& whole, std::size_t packed_offset) {
  if (packed_offset > whole.bytes || part.bytes > whole.bytes - packed_offset) return false;
  const std::size_t part_run = run_bytes_of(part);
  const std::size_t whole_run = run_bytes_of(whole);
  const auto same_axis = [](const Axis& a, const Axis& b) {
    return a.count == b.count && a.stride == b.stride;
  };
  if (part_run == whole_run && std::ranges::equal(axes_of(part), axes_of(whole), same_axis))
    return address_of(part) == address_of(whole, packed_offset);
  for (std::size_t done = 0; done < part.bytes;) {
    if (address_of(part, done) != address_of(whole, packed_offset + done)) return false;
    done += std::min(part_run - done % part_run, whole_run - (packed_offset + done) % whole_run);
  }
  return true;
}

}  // namespace troupe
