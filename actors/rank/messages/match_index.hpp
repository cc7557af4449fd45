// A hash table from a source and a tag to the receives, or the messages, that have them, oldest first.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "messages/call.hpp"
#include "messages/hash.hpp"

namespace troupe {

/// Either part may be a wildcard, which the table treats as any other number.
constexpr std::uint64_t match_key(int source, int tag) {
  return std::uint64_t{static_cast<std::uint32_t>(source)} << 32 | static_cast<std::uint32_t>(tag);
}

/// The table is intrusive, so that adding a node usually allocates nothing. It keeps its pointers in a node's
/// member `links`, and gets the node's `match_key` from `key_of`. The table does not own its nodes.
template <class Node, MatchLinks<Node> Node::* links, std::uint64_t (*key_of)(const Node&)>
class MatchIndex {
 public:
  /// If this throws, the node has not been added.
  void add(Node& node) {
    if (size_ >= buckets_.size()) [[unlikely]]
      grow();
    append(node);
    ++size_;
  }

  void remove(Node& node) noexcept {
    Bucket& bucket = bucket_of(key_of(node));
    auto& [next, previous] = node.*links;
    (previous != nullptr ? (previous->*links).next : bucket.first) = next;
    (next != nullptr ? (next->*links).previous : bucket.last) = previous;
    --size_;
  }

  /// Returns the oldest node that has this key and that `accepts` returns true for, or null.
  template <class Accepts>
  Node* find(std::uint64_t key, Accepts accepts) {
    if (size_ == 0) return nullptr;
    Node* node = bucket_of(key).first;
    while (node != nullptr && (key_of(*node) != key || !accepts(*node))) node = (node->*links).next;
    return node;
  }

  [[nodiscard]] bool empty() const { return size_ == 0; }

  void clear() noexcept {
    buckets_.clear();
    size_ = 0;
  }

 private:
  struct Bucket {
    Node* first = nullptr;
    Node* last = nullptr;
  };

  // Fibonacci hashing, since programs often use tags that differ only in their high bits.
  Bucket& bucket_of(std::uint64_t key) { return buckets_[key * golden_gamma >> shift_]; }

  void append(Node& node) noexcept {
    Bucket& bucket = bucket_of(key_of(node));
    node.*links = {nullptr, bucket.last};
    (bucket.last != nullptr ? (bucket.last->*links).next : bucket.first) = &node;
    bucket.last = &node;
  }

  [[gnu::noinline]] void grow() {
    const int bits = buckets_.empty() ? 6 : 64 - shift_ + 1;
    const std::vector<Bucket> old = std::exchange(buckets_, std::vector<Bucket>(std::size_t{1} << bits));
    shift_ = 64 - bits;
    for (const Bucket& bucket : old) {
      for (Node* node = bucket.first; node != nullptr;) append(*std::exchange(node, (node->*links).next));
    }
  }

  std::vector<Bucket> buckets_;
  int shift_ = 0;
  std::size_t size_ = 0;
};

}  // namespace troupe
