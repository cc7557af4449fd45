// A hash table of bounded size, which replaces its oldest entry when it is full.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>

#include "messages/hash.hpp"

namespace troupe {

/// Holds the last `capacity` entries, however their hashes collide. An entry is allocated when it is first
/// needed, and is then reused, so a full cache allocates nothing.
template <class Entry, std::size_t capacity>
class FifoCache {
 public:
  /// Returns an entry with this hash for which `matches` is true, or null.
  template <class Predicate>
  [[nodiscard]] const Entry* find(std::uint64_t hash, Predicate matches) const {
    for (const Node* node = buckets_[index_of(hash)]; node != nullptr; node = node->next) {
      if (matches(node->entry)) return &node->entry;
    }
    return nullptr;
  }

  /// Adds an entry, which `fill(entry)` must overwrite, since it may hold the one that it replaces. If `fill`
  /// throws, nothing is added.
  template <class Fill>
  const Entry& insert(std::uint64_t hash, Fill fill) {
    std::unique_ptr<Node>& node = nodes_[inserted_++ % capacity];
    if (!node) [[unlikely]]
      node = std::make_unique<Node>();
    unlink(*node);
    fill(node->entry);
    Node*& first = buckets_[index_of(hash)];
    node->next = first;
    node->link = &first;
    if (first != nullptr) first->link = &node->next;
    first = node.get();
    return node->entry;
  }

  void clear() {
    buckets_ = {};
    nodes_ = {};
  }

 private:
  static constexpr int index_bits = std::bit_width(capacity);

  struct Node {
    Entry entry{};
    Node* next = nullptr;
    /// The pointer that points to this node, or null if the node is in no bucket.
    Node** link = nullptr;
  };

  // Fibonacci hashing: the top bits of the product depend on all bits of the hash.
  static std::size_t index_of(std::uint64_t hash) { return hash * golden_gamma >> (64 - index_bits); }

  static void unlink(Node& node) {
    if (node.link == nullptr) return;
    *node.link = node.next;
    if (node.next != nullptr) node.next->link = node.link;
    node.link = nullptr;
  }

  std::array<Node*, std::size_t{1} << index_bits> buckets_{};
  std::array<std::unique_ptr<Node>, capacity> nodes_;
  std::size_t inserted_ = 0;
};

}  // namespace troupe
