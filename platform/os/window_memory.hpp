// A window's memory: shared pages, and after them a word that says whether its owner still stands by them.
#pragma once

#include <atomic>
#include <cstdint>

#include "platform/os/memory.hpp"

namespace troupe {

class WindowMemory {
 public:
  /// This rank's own, zeroed. Throws if the host cannot spare the memory.
  WindowMemory(std::uint64_t id, std::size_t bytes);
  /// A peer's.
  WindowMemory(std::uint64_t id, std::size_t bytes, const FileDescriptor& file);

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::byte* data() const { return memory_.get(); }
  [[nodiscard]] const FileDescriptor& file() const { return file_; }

  /// A peer asks after it has read or written. If this holds, it reached the pages that the owner sees.
  [[nodiscard]] bool in_service() const {
    std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the store in `retire`
    return retired().load(std::memory_order_relaxed) == 0;
  }

  void retire() { retired().store(1); }
  /// Retires it, and gives the owner private pages with the same contents at the same address. Whatever a
  /// peer or a device still writes goes to the old ones. Other threads may use the memory meanwhile.
  void cut_off();

 private:
  [[nodiscard]] std::atomic<std::uint32_t>& retired() const {
    return *reinterpret_cast<std::atomic<std::uint32_t>*>(data() + page_bytes_);
  }

  std::uint64_t id_;
  std::size_t bytes_;
  /// Of the pages that hold data.
  std::size_t page_bytes_;
  /// Open on the owner only.
  FileDescriptor file_;
  Mapping memory_;
  bool shared_ = true;
};

}  // namespace troupe
