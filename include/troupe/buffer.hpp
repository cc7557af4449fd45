// The buffers that a communicator's collectives and messages take. A buffer points to the caller's memory,
// and does not own it. It is a `View` (view.hpp) with two additions: its items may be of any trivially
// copyable type, and they need not be next to each other.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <ranges>
#include <span>
#include <troupe/detail/export.hpp>
#include <troupe/view.hpp>
#include <type_traits>
#include <utility>

namespace troupe {

/// A value and where it was found, for `ReduceOp::min_loc` and `max_loc`. The program gives `index` its
/// meaning, such as a rank or a cell's number.
template <Element T>
struct Located {
  T value;
  alignas(std::int64_t) std::int64_t index;
};

/// The type of a buffer's items. Troupe moves an item as one or more elements of a `DataType`.
struct ItemType {
  enum class Kind : std::uint8_t {
    elements,  // one element, or an array of them
    boolean,
    complex,
    located,  // a `Located` whose value is an element
    record,   // any other trivially copyable type, as its bytes
  };

  DataType element = DataType::byte;
  Kind kind = Kind::elements;
  /// The number of elements that fill one item.
  std::uint32_t width = 1;

  [[nodiscard]] constexpr std::size_t bytes() const { return width * size_of(element); }
  bool operator==(const ItemType&) const = default;
};

template <class Void>
class BasicBuffer;

namespace detail {

/// A class that converts to a view, such as a program's own tensor. It stands for the memory that it points
/// to.
template <class T>
concept ViewWrapper =
    std::is_class_v<std::remove_cvref_t<T>> && !Element<std::remove_cvref_t<T>> &&
    !std::ranges::contiguous_range<T> && (std::convertible_to<T, View> || std::convertible_to<T, ConstView>);

template <class T>
inline constexpr bool refers_to_memory =
    std::input_or_output_iterator<T> || std::is_pointer_v<T> || std::ranges::view<T> || ViewWrapper<T&>;
template <class T>
inline constexpr bool refers_to_memory<std::reference_wrapper<T>> = true;
template <class Void>
inline constexpr bool refers_to_memory<BasicBuffer<Void>> = true;

}  // namespace detail

/// The C++ types that a buffer's items may have. Pointers, iterators, spans and the like are left out, since
/// an address means nothing to another process.
template <class T>
concept Item = !detail::refers_to_memory<T> && std::is_trivially_copyable_v<T> && !std::is_empty_v<T> &&
               !std::is_null_pointer_v<T> && std::in_range<std::uint32_t>(sizeof(T));

/// The `ItemType` of a C++ type.
template <class T>
inline constexpr ItemType item_type_of{DataType::byte, ItemType::Kind::record, sizeof(T)};
template <Element T>
inline constexpr ItemType item_type_of<T>{data_type_of<T>};
template <std::floating_point T>
  requires Element<T>
inline constexpr ItemType item_type_of<std::complex<T>>{data_type_of<T>, ItemType::Kind::complex, 2};
template <Element T>
inline constexpr ItemType item_type_of<Located<T>>{data_type_of<T>, ItemType::Kind::located,
                                                   sizeof(Located<T>) / sizeof(T)};
template <>
inline constexpr ItemType item_type_of<bool>{DataType::byte, ItemType::Kind::boolean};
template <class T, std::size_t length>
  requires(item_type_of<T>.kind == ItemType::Kind::elements)
inline constexpr ItemType item_type_of<std::array<T, length>>{
    item_type_of<T>.element, ItemType::Kind::elements, item_type_of<T>.width* length};
template <class T, std::size_t length>
inline constexpr ItemType item_type_of<T[length]> =
    item_type_of<std::array<T, length>>;  // NOLINT(*-c-arrays)

/// One dimension of a strided buffer: `count` items or slices, each `stride` after the one before. The stride
/// may be negative.
struct Axis {
  std::size_t count = 0;
  std::ptrdiff_t stride = 1;
};

class StridedLayout;

namespace detail {

/// What a strided buffer adds to its first item's address. `layout` is null if the items are contiguous.
struct Shape {
  std::size_t count = 0;
  std::shared_ptr<const StridedLayout> layout{};
};

/// Each stride in `axes` is a number of `stride_unit` bytes.
TROUPE_API Shape shape_of(std::span<const Axis> axes, std::size_t item_bytes, std::size_t stride_unit);
/// Checks the arguments of `subarray`, and returns the index of its first item with its shape.
TROUPE_API std::pair<std::size_t, Shape> shape_of_subarray(std::size_t items, std::size_t item_bytes,
                                                           std::span<const std::size_t> dimensions,
                                                           std::span<const std::size_t> starts,
                                                           std::span<const std::size_t> counts);

}  // namespace detail

/// A sequence of items in the caller's memory. Use it through the aliases `Buffer` (writable) and
/// `ConstBuffer` (read-only). Programs seldom name either, because their own variables convert to them.
template <class Void>
class BasicBuffer {
 public:
  BasicBuffer() = default;

  BasicBuffer(Void* data, std::size_t count, ItemType type, MemorySpace space = MemorySpace::host)
      : data_(data),
        count_(count),
        type_(type),
        space_(space),
        plain_element_bytes_(type == ItemType{type.element} && space == MemorySpace::host
                                 ? static_cast<std::uint8_t>(size_of(type.element))
                                 : 0) {}
  BasicBuffer(Void* data, std::size_t count, DataType type, MemorySpace space = MemorySpace::host)
      : BasicBuffer(data, count, ItemType{type}, space) {}
  template <class T>
    requires Item<std::remove_const_t<T>> && std::convertible_to<T*, Void*>
  BasicBuffer(T* data, std::size_t count) : BasicBuffer(data, count, item_type_of<std::remove_const_t<T>>) {}

  /// Converts from a vector, an array or a span. A temporary container does not compile, since it would be
  /// destroyed before the call ends. The buffer of a string literal includes the final NUL.
  template <std::ranges::contiguous_range Range>
    requires std::ranges::borrowed_range<Range> && Item<std::ranges::range_value_t<Range>> &&
             std::convertible_to<decltype(std::ranges::data(std::declval<Range&>())), Void*>
  BasicBuffer(Range&& range)
      : BasicBuffer(std::ranges::data(range), std::ranges::size(range),
                    item_type_of<std::ranges::range_value_t<Range>>) {}

  /// Converts from one variable, such as a `double` or a struct. A temporary does not compile. Nor does
  /// a class with `data()`, which is more likely to point to the data than to be it.
  template <class T>
    requires std::is_lvalue_reference_v<T> && Item<std::remove_cvref_t<T>> && (!std::ranges::range<T>) &&
             (!requires(T item) { item.data(); }) && std::convertible_to<std::remove_reference_t<T>*, Void*>
  BasicBuffer(T&& item) : BasicBuffer(std::addressof(item), 1, item_type_of<std::remove_cvref_t<T>>) {}

  /// Converts from a view, or from a class that converts to one.
  template <detail::ViewWrapper T>
    requires std::convertible_to<T, BasicView<Void>> || std::convertible_to<T, View>
  BasicBuffer(T&& wrapper) {
    using Converted = std::conditional_t<std::convertible_to<T, BasicView<Void>>, BasicView<Void>, View>;
    const Converted view = std::forward<T>(wrapper);
    *this = {view.data(), view.count(), view.type(), view.space()};
  }

  /// Converts a `Buffer` to a `ConstBuffer`.
  template <std::same_as<void> Mutable>
    requires std::is_const_v<Void>
  BasicBuffer(const BasicBuffer<Mutable>& other)
      : BasicBuffer(other.data(), other.item_type(), detail::Shape{other.count(), other.layout()},
                    other.space()) {}

  /// A strided buffer whose strides are in bytes, as NumPy gives them. `axes` starts with the outermost
  /// dimension. See also `strided` and `subarray`.
  BasicBuffer(Void* first, ItemType type, std::span<const Axis> axes)
      : BasicBuffer(first, type, detail::shape_of(axes, type.bytes(), 1)) {}
  BasicBuffer(Void* first, ItemType type, detail::Shape shape, MemorySpace space = MemorySpace::host)
      : BasicBuffer(first, shape.count, type, space) {
    layout_ = std::move(shape.layout);
    if (layout_) plain_element_bytes_ = 0;
  }

  /// The address of the first item.
  [[nodiscard]] Void* data() const { return data_; }
  /// The number of items.
  [[nodiscard]] std::size_t count() const { return count_; }
  /// The size of the items together, without any gaps between them.
  [[nodiscard]] std::size_t bytes() const { return count_ * type_.bytes(); }
  [[nodiscard]] DataType type() const { return type_.element; }
  [[nodiscard]] const ItemType& item_type() const { return type_; }
  [[nodiscard]] MemorySpace space() const { return space_; }
  /// Null if the items are contiguous. Only the library can look into it.
  [[nodiscard]] const std::shared_ptr<const StridedLayout>& layout() const { return layout_; }
  /// The size of an item if the items are contiguous, single elements in host memory, and otherwise 0. The
  /// compiler usually knows it, which saves each call from working it out.
  [[nodiscard]] std::size_t plain_element_bytes() const { return plain_element_bytes_; }

 private:
  Void* data_ = nullptr;
  std::size_t count_ = 0;
  ItemType type_;
  MemorySpace space_ = MemorySpace::host;
  std::uint8_t plain_element_bytes_ = 0;
  std::shared_ptr<const StridedLayout> layout_;
};

using Buffer = BasicBuffer<void>;
using ConstBuffer = BasicBuffer<const void>;

/// `ConstBuffer` if `T` is const, and otherwise `Buffer`.
template <class T>
using BufferOf = BasicBuffer<std::conditional_t<std::is_const_v<T>, const void, void>>;

/// Whether this build of the library has its CUDA kernel, without which calls on GPU memory fail.
TROUPE_API bool has_gpu_support();

/// Returns `count` items in the memory of an NVIDIA GPU; see `CallOptions::stream`.
template <class T>
  requires Item<std::remove_const_t<T>>
BufferOf<T> on_gpu(T* data, std::size_t count) {
  return {data, count, item_type_of<std::remove_const_t<T>>, MemorySpace::cuda};
}

/// The same for any buffer whose address is a GPU's, such as `on_gpu(strided(matrix, rows, columns))`.
template <class Void>
BasicBuffer<Void> on_gpu(const BasicBuffer<Void>& buffer) {
  return {buffer.data(), buffer.item_type(), detail::Shape{buffer.count(), buffer.layout()},
          MemorySpace::cuda};
}

/// Returns the items that `axes` reach from `first`, the outermost dimension first. Strides are in items.
template <class T>
  requires Item<std::remove_const_t<T>>
BufferOf<T> strided(T* first, std::initializer_list<Axis> axes) {
  return {first, item_type_of<std::remove_const_t<T>>, detail::shape_of(axes, sizeof(T), sizeof(T))};
}

/// Returns `count` items that are `stride` items apart. For example, `strided(&matrix[j], rows, columns)` is
/// column j of a matrix that is stored row by row.
template <class T>
  requires Item<std::remove_const_t<T>>
BufferOf<T> strided(T* first, std::size_t count, std::ptrdiff_t stride) {
  return strided(first, {Axis{count, stride}});
}

/// Returns a block of `array`, which has these `dimensions` and is stored with the last one contiguous, as in
/// C. The block has `counts[d]` items from `starts[d]` in dimension d. Throws if it does not fit.
template <std::ranges::contiguous_range Range, std::size_t rank>
  requires std::ranges::borrowed_range<Range> && Item<std::ranges::range_value_t<Range>>
auto subarray(Range&& array, const std::array<std::size_t, rank>& dimensions,
              const std::type_identity_t<std::array<std::size_t, rank>>& starts,
              const std::type_identity_t<std::array<std::size_t, rank>>& counts) {
  using T = std::remove_reference_t<std::ranges::range_reference_t<Range>>;
  auto [first, shape] =
      detail::shape_of_subarray(std::ranges::size(array), sizeof(T), dimensions, starts, counts);
  return BufferOf<T>(std::ranges::data(array) + first, item_type_of<std::remove_const_t<T>>,
                     std::move(shape));
}

}  // namespace troupe
