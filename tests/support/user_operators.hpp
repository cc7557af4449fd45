// Two user-defined operators for tests, on items of any size. Both give a wrong result if an item is cut in
// two.
#pragma once

#include <cstdint>
#include <troupe/operator.hpp>
#include <vector>

namespace troupe::test {

/// Adds items as little-endian integers, which is commutative.
inline UserOperator wide_addition(std::size_t item_bytes) {
  const auto combine = [item_bytes](const void* left, const void* right, void* result, std::size_t count) {
    unsigned carry = 0;
    for (std::size_t at = 0; at < count * item_bytes; ++at) {
      carry = (at % item_bytes == 0 ? 0 : carry >> 8) + static_cast<const std::uint8_t*>(left)[at] +
              static_cast<const std::uint8_t*>(right)[at];
      static_cast<std::uint8_t*>(result)[at] = static_cast<std::uint8_t>(carry);
    }
  };
  return {combine, item_bytes, true};
}

/// Takes each pair of bytes (a, b) as the function (a | 1) x + b, and composes those, which is associative
/// but not commutative. An odd last byte is taken from the left.
inline UserOperator affine_composition(std::size_t item_bytes) {
  const auto combine = [item_bytes](const void* left, const void* right, void* result, std::size_t count) {
    for (std::size_t item = 0; item < count * item_bytes; item += item_bytes) {
      const std::uint8_t* const first = static_cast<const std::uint8_t*>(left) + item;
      const std::uint8_t* const second = static_cast<const std::uint8_t*>(right) + item;
      std::uint8_t* const both = static_cast<std::uint8_t*>(result) + item;
      for (std::size_t at = 0; at + 1 < item_bytes; at += 2) {
        const unsigned slope = (first[at] | 1U) * (second[at] | 1U);
        const unsigned offset = (second[at] | 1U) * first[at + 1] + second[at + 1];
        both[at] = static_cast<std::uint8_t>(slope);
        both[at + 1] = static_cast<std::uint8_t>(offset);
      }
      if (item_bytes % 2 != 0) both[item_bytes - 1] = first[item_bytes - 1];
    }
  };
  return {combine, item_bytes, false};
}

/// Reduces the buffers from left to right.
inline std::vector<std::byte> fold_with(const UserOperator& user,
                                        const std::vector<std::vector<std::byte>>& inputs) {
  std::vector<std::byte> total = inputs[0];
  for (std::size_t rank = 1; rank < inputs.size(); ++rank)
    user.combine(total.data(), inputs[rank].data(), total.data(), total.size() / user.item_bytes);
  return total;
}

}  // namespace troupe::test
