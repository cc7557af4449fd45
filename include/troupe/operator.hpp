// The operator of a reduction: one of Troupe's own (`ReduceOp`), or a function that the program supplies.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <troupe/buffer.hpp>
#include <troupe/detail/export.hpp>
#include <troupe/types.hpp>
#include <utility>

namespace troupe {

/// A user-defined operator on untyped memory. Most programs use `Operator::ordered` or `commutative` instead.
struct UserOperator {
  /// The largest item that a user-defined operator can reduce.
  static constexpr std::size_t max_item_bytes = 4096;

  /// Sets `result[i]` to `left[i]` combined with `right[i]`, for `count` items. `result` may be the same
  /// memory as either operand. The pointers may be unaligned.
  std::function<void(const void* left, const void* right, void* result, std::size_t count)> combine;
  std::size_t item_bytes = 0;
  /// If false, `left` always comes from lower ranks than `right`.
  bool is_commutative = false;
  /// If set, a call refuses buffers of any other type.
  std::optional<ItemType> item_type{};
};

/// What a reduction takes as its operator. A `ReduceOp` converts to it.
///
/// A user's function must be associative, and must give the same result for the same operands on every rank.
/// It runs on whichever thread moves the communicator's data, so it must not block or call Troupe. If it
/// throws, the communicator fails. Calls keep a copy of the operator, so it may be a temporary.
class Operator {
 public:
  Operator(ReduceOp built_in) : built_in_(built_in) {}
  explicit Operator(UserOperator user) : user_(std::make_shared<const UserOperator>(std::move(user))) {}

  /// An operator that computes `function(left, right)` on items of type `T`. The ranks' items are combined in
  /// rank order, so the function need not be commutative.
  template <Item T, std::invocable<const T&, const T&> Function>
  static Operator ordered(Function function) {
    return Operator({combine_each<T>(std::move(function)), sizeof(T), false, item_type_of<T>});
  }

  /// The same for a commutative function, which lets Troupe choose from more algorithms.
  template <Item T, std::invocable<const T&, const T&> Function>
  static Operator commutative(Function function) {
    return Operator({combine_each<T>(std::move(function)), sizeof(T), true, item_type_of<T>});
  }

  /// Meaningless if there is a `user` operator.
  [[nodiscard]] ReduceOp built_in() const { return built_in_; }
  /// Null for a built-in operator.
  [[nodiscard]] const std::shared_ptr<const UserOperator>& user() const { return user_; }

 private:
  // `T` need not have a default constructor.
  template <class T>
  static T load(const void* items, std::size_t index) {
    std::array<std::byte, sizeof(T)> bytes;
    std::memcpy(bytes.data(), static_cast<const std::byte*>(items) + index * sizeof(T), sizeof(T));
    return std::bit_cast<T>(bytes);
  }

  template <class T, class Function>
  static auto combine_each(Function function) {
    return [function = std::move(function)](const void* left, const void* right, void* result,
                                            std::size_t count) {
      for (std::size_t i = 0; i < count; ++i) {
        // Padding is cleared, since it would otherwise carry whatever was on the stack to other ranks.
        T combined = std::invoke(function, load<T>(left, i), load<T>(right, i));
#if __has_builtin(__builtin_clear_padding)
        __builtin_clear_padding(&combined);
#endif
        std::memcpy(static_cast<std::byte*>(result) + i * sizeof(T), &combined, sizeof(T));
      }
    };
  }

  ReduceOp built_in_ = ReduceOp::sum;
  std::shared_ptr<const UserOperator> user_;
};

/// Sets each item of `out` to the item of `left` combined with that of `right`, as a reduction over two ranks
/// would, but within this thread. The buffers must be contiguous, in host memory, and of one type and size.
/// `out` may be the same memory as either operand, and must not otherwise overlap them.
TROUPE_API void combine(const ConstBuffer& left, const ConstBuffer& right, const Buffer& out,
                        const Operator& op);

}  // namespace troupe
