// Holds encrypted bytes between a socket and OpenSSL, so that one system call moves several TLS records.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>

namespace troupe {

/// A queue of bytes that owns memory only while it is not empty, since a process may have a thousand streams
/// of which most are idle. Consumed bytes make room only once the queue is empty.
class RecordBuffer {
 public:
  static constexpr std::size_t capacity = 64 << 10;
  using Block = std::array<std::byte, capacity>;

  [[nodiscard]] bool empty() const { return begin_ == end_; }
  [[nodiscard]] std::span<const std::byte> data() const;
  void consume(std::size_t bytes);

  /// The room after the data. Follow each call with `commit`, even if nothing was stored.
  std::span<std::byte> prepare();
  void commit(std::size_t bytes);

 private:
  void release_if_empty();

  std::unique_ptr<Block> block_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace troupe
