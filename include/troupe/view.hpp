// Views, which are how one-sided calls and the gateway's clients take contiguous memory. A view points to the
// caller's memory, and does not own it. Collectives and messages take the more general buffers of buffer.hpp.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <ranges>
#include <troupe/types.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace troupe {

/// The C++ types that a buffer's elements may have.
template <class T>
concept Element =
    (std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8) || std::same_as<T, float> ||
    std::same_as<T, double> || std::same_as<T, fp16> || std::same_as<T, bf16> || std::same_as<T, std::byte>;

/// The `DataType` of a C++ element type.
template <Element T>
inline constexpr DataType data_type_of = [] {
  using enum DataType;
  if (std::same_as<T, std::byte>) return byte;
  if (std::same_as<T, troupe::fp16>) return fp16;
  if (std::same_as<T, troupe::bf16>) return bf16;
  if (std::floating_point<T>) return sizeof(T) == 4 ? fp32 : fp64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? int8 : uint8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? int16 : uint16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? int32 : uint32;
  return std::is_signed_v<T> ? int64 : uint64;
}();

/// Where a buffer is. Only collectives and messages take `cuda`, the memory of an NVIDIA GPU.
enum class MemorySpace : std::uint8_t { host, cuda };

/// A pointer to a contiguous array, with the number and the type of its elements. Use it through the aliases
/// `View` (writable) and `ConstView` (read-only).
template <class Void>
class BasicView {
 public:
  /// An upper bound that no real buffer reaches. A larger count is stored as this value, which every call
  /// rejects, so that it cannot wrap round to a valid count.
  static constexpr std::size_t most_elements = (std::size_t{1} << 48) - 1;

  BasicView() = default;

  BasicView(Void* data, std::size_t count, DataType type, MemorySpace space = MemorySpace::host)
      : data_(data),
        shape_((count < most_elements ? count : most_elements) << 16 |
               static_cast<std::uint64_t>(space) << 8 | static_cast<std::uint64_t>(type)) {}

  /// Converts from a vector, an array or a span. A temporary container does not compile, since it would be
  /// destroyed before the call ends. The view of a string literal includes the final NUL.
  template <std::ranges::contiguous_range Range>
    requires std::ranges::borrowed_range<Range> && Element<std::ranges::range_value_t<Range>> &&
             std::convertible_to<decltype(std::ranges::data(std::declval<Range&>())), Void*>
  BasicView(Range&& range)
      : BasicView(std::ranges::data(range), std::ranges::size(range),
                  data_type_of<std::ranges::range_value_t<Range>>) {}

  /// Converts from one variable. A temporary does not compile.
  template <class T>
    requires std::is_lvalue_reference_v<T> && Element<std::remove_cvref_t<T>> &&
             std::convertible_to<std::remove_reference_t<T>*, Void*>
  BasicView(T&& element) : BasicView(&element, 1, data_type_of<std::remove_cvref_t<T>>) {}

  /// Converts a `View` to a `ConstView`.
  template <std::same_as<void> Mutable>
    requires std::is_const_v<Void>
  BasicView(BasicView<Mutable> view) : BasicView(view.data(), view.count(), view.type(), view.space()) {}

  [[nodiscard]] Void* data() const { return data_; }
  [[nodiscard]] std::size_t count() const { return shape_ >> 16; }
  [[nodiscard]] std::size_t bytes() const { return count() * size_of(type()); }
  [[nodiscard]] DataType type() const { return static_cast<DataType>(shape_ & 0xff); }
  [[nodiscard]] MemorySpace space() const { return static_cast<MemorySpace>(shape_ >> 8 & 0xff); }

 private:
  Void* data_ = nullptr;
  // The count, the memory space and the type share one word, so that a view is passed in two registers.
  std::uint64_t shape_ = 0;
};

using View = BasicView<void>;
using ConstView = BasicView<const void>;

/// Divides a buffer into one part for each rank, for the collectives whose parts may differ in size. Rank i's
/// part has `counts[i]` items, from item `offsets[i]`. Without offsets, each part follows the one
/// before.
struct Partition {
  /// No parts, for a rank that ignores them.
  Partition() = default;
  Partition(std::vector<std::size_t> part_counts, std::vector<std::size_t> part_offsets = {})
      : counts(std::move(part_counts)), offsets(std::move(part_offsets)) {}
  Partition(std::initializer_list<std::size_t> part_counts) : counts(part_counts) {}

  std::vector<std::size_t> counts;
  std::vector<std::size_t> offsets;
};

}  // namespace troupe
