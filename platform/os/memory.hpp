// Mappings, and the sealed files through which processes share memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "platform/os/system.hpp"

namespace troupe {

struct Unmap {
  void operator()(std::byte* start) const;
  std::size_t bytes;
};

using Mapping = std::unique_ptr<std::byte, Unmap>;

enum class Permission : std::uint8_t { read, write };

/// Zeroed pages that take up memory only once they are touched. Null for 0 bytes.
Mapping map_private(std::size_t bytes);
Mapping map_shared(const FileDescriptor& file, std::size_t bytes, Permission permission = Permission::write);

/// A memfd that has yet to be sealed.
FileDescriptor create_memory(std::size_t bytes);
/// Fixes its size, so that no process can make another fault by shrinking it. Later mappings can do no more
/// than `others` says.
void seal(const FileDescriptor& file, Permission others);
FileDescriptor create_sealed(std::size_t bytes);
/// Throws if a file that came from a peer is not sealed in that way, or is too small.
void require_sealed(const FileDescriptor& file, std::size_t bytes, Permission others = Permission::write);

}  // namespace troupe
