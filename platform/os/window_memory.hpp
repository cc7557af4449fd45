// The memory behind a window: a buffer that one rank owns, and that other ranks may read and write directly.
#pragma once

#include <atomic>
#include <cstdint>

#include "platform/os/memory.hpp"

namespace troupe {

/// A mapping of a window's memfd, in the owner's process or in a peer's on the same host. One extra page
/// after the data holds a flag. The owner sets it to "retire" the window, which tells peers that their
/// accesses no longer count. Until then the window is "in service".
class WindowMemory {
 public:
  /// Allocates a zeroed window for this rank. `id` tells it from the rank's other windows in the same
  /// communicator. Throws if the host does not have the memory.
  WindowMemory(std::uint64_t id, std::size_t bytes);
  /// Maps a peer's window from the file that the peer sent, and does not keep `file`. Throws if the file is
  /// too small, or is not sealed against resizing, since shrinking it would crash this process.
  WindowMemory(std::uint64_t id, std::size_t bytes, const FileDescriptor& file);

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::byte* data() const { return memory_.get(); }
  /// The memfd to send to peers. It is open only in the owner's process.
  [[nodiscard]] const FileDescriptor& file() const { return file_; }

  /// True until the owner retires the window. A peer calls this after reading or writing; a true result
  /// proves that the access reached the pages that the owner sees.
  [[nodiscard]] bool in_service() const {
    std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the store in `retire`
    return retired().load(std::memory_order_relaxed) == 0;
  }

  /// Retires the window, and leaves its pages shared. This is enough if the owner will not reuse the memory.
  void retire() { retired().store(1); }
  /// For an owner whose call has failed, and whose program may reuse the memory while a stalled peer still
  /// writes to it. Retires the window, and replaces the owner's mapping by a private copy at the same
  /// address. Later writes by a peer or an RDMA device go to the old pages, where the owner cannot see them.
  /// The owner's other threads may keep using the memory meanwhile, and their writes are kept. Only the owner
  /// may call this. Throws if the mapping cannot be replaced.
  void cut_off();

 private:
  [[nodiscard]] std::atomic<std::uint32_t>& retired() const {
    return *reinterpret_cast<std::atomic<std::uint32_t>*>(data() + padded_bytes_);
  }

  std::uint64_t id_;
  std::size_t bytes_;
  /// `bytes_`, rounded up to whole pages. The retired flag is at this offset.
  std::size_t padded_bytes_;
  /// Open only in the owner's process.
  FileDescriptor file_;
  Mapping memory_;
  /// False once `cut_off` has been called.
  bool shared_ = true;
};

}  // namespace troupe
