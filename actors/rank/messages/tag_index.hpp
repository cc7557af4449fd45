// A hash table from a message's tag to the receives, or the messages, that have that tag.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "messages/hash.hpp"

namespace troupe {

/// The table is intrusive, so that adding a node usually allocates nothing. A `Node` has a member `by_tag` of
/// type `TagLinks<Node>` (messages/call.hpp), and a `tag()`. The table does not own its nodes.
template <class Node>
class TagIndex {
 public:
  /// If this throws, the node has not been added.
  void add(Node& node) {
    if (size_ >= buckets_.size()) [[unlikely]]
      grow();
    append(node);
    ++size_;
  }

  void remove(Node& node) noexcept {
    Bucket& bucket = bucket_of(node.tag());
    auto& [next, previous] = node.by_tag;
    (previous != nullptr ? previous->by_tag.next : bucket.first) = next;
    (next != nullptr ? next->by_tag.previous : bucket.last) = previous;
    --size_;
  }

  /// Returns the oldest node that has this tag and that `accepts` returns true for, or null.
  template <class Accepts>
  Node* find(int tag, Accepts accepts) {
    if (size_ == 0) return nullptr;
    Node* node = bucket_of(tag).first;
    while (node != nullptr && (node->tag() != tag || !accepts(*node))) node = node->by_tag.next;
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
  Bucket& bucket_of(int tag) { return buckets_[static_cast<std::uint64_t>(tag) * golden_gamma >> shift_]; }

  void append(Node& node) noexcept {
    Bucket& bucket = bucket_of(node.tag());
    node.by_tag = {nullptr, bucket.last};
    (bucket.last != nullptr ? bucket.last->by_tag.next : bucket.first) = &node;
    bucket.last = &node;
  }

  [[gnu::noinline]] void grow() {
    const int bits = buckets_.empty() ? 6 : 64 - shift_ + 1;
    const std::vector<Bucket> old = std::exchange(buckets_, std::vector<Bucket>(std::size_t{1} << bits));
    shift_ = 64 - bits;
    for (const Bucket& bucket : old) {
      for (Node* node = bucket.first; node != nullptr;) append(*std::exchange(node, node->by_tag.next));
    }
  }

  std::vector<Bucket> buckets_;
  int shift_ = 0;
  std::size_t size_ = 0;
};

}  // namespace troupe
