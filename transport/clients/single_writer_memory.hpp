// Memory that one process writes and any other can only read. The kernel enforces that, and its size.
#pragma once

#include "platform/os/memory.hpp"

namespace troupe::gateway {

/// A party's rings come first in its memory, and its pool after them.
inline constexpr std::size_t ring_area_bytes = 512U << 10;

struct SingleWriterMemory {
  static SingleWriterMemory create(std::size_t pool_bytes);
  /// Maps another's, read-only. Throws unless it is sealed and that large.
  static SingleWriterMemory open(FileDescriptor file, std::size_t pool_bytes);

  [[nodiscard]] std::byte* pool() const { return memory.get() + ring_area_bytes; }

  std::shared_ptr<const FileDescriptor> file;
  Mapping memory;
  std::size_t pool_bytes = 0;
};

}  // namespace troupe::gateway
