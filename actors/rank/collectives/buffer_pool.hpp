// Temporary memory for collectives that overlap: their scratch space, and copies of frames that came early.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

namespace troupe {

/// Allocates buffers as they are needed, and keeps returned ones for reuse. The buffer that was returned last
/// is handed out first, because it is the most likely to be in the cache. The pool must outlive its buffers.
class BufferPool {
 public:
  /// The deleter of a Buffer. A buffer of class n has 2^n bytes.
  struct GiveBack {
    void operator()(std::byte* data) const noexcept;
    BufferPool* pool;
    std::size_t size_class;
  };
  using Buffer = std::unique_ptr<std::byte, GiveBack>;

  /// The pool frees a returned buffer if it would otherwise keep more than `max_spare_bytes`.
  explicit BufferPool(std::size_t max_spare_bytes) : max_spare_bytes_(max_spare_bytes) {}
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool() { trim(); }

  /// Returns uninitialised memory that starts on a cache line, or null for 0 bytes.
  Buffer take(std::size_t bytes);
  /// Frees the spare buffers.
  void trim() noexcept;

 private:
  /// Spare buffers are linked through their own first bytes, so that returning one cannot fail.
  struct Spare {
    Spare* next;
  };

  std::size_t max_spare_bytes_;
  std::size_t spare_bytes_ = 0;
  std::array<Spare*, 64> spares_{};
};

}  // namespace troupe
