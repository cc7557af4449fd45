// Memory mappings, and the sealed memfd files through which processes share memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "platform/os/system.hpp"

namespace troupe {

/// The deleter of a Mapping.
struct Unmap {
  void operator()(std::byte* start) const;
  std::size_t bytes;
};

/// Owns a memory mapping, and unmaps it when destroyed.
using Mapping = std::unique_ptr<std::byte, Unmap>;

/// `write` includes reading.
enum class Permission : std::uint8_t { read, write };

/// Maps zeroed private pages, which use physical memory only once they are touched. Returns null for 0 bytes.
Mapping map_private(std::size_t bytes);
/// Maps the first `bytes` of `file` as shared memory. Returns null for 0 bytes.
Mapping map_shared(const FileDescriptor& file, std::size_t bytes, Permission permission = Permission::write);

/// Creates a memfd of this size. Call `seal` before passing it to another process.
FileDescriptor create_memory(std::size_t bytes);
/// Fixes the file's size, so that no process can crash another with SIGBUS by shrinking it. `others` is what
/// the processes that receive the file may do. With `read`, only the mappings that already exist stay
/// writable, so the creator must map the file first.
void seal(const FileDescriptor& file, Permission others);
/// Creates a memfd of fixed size that every process that has it may write.
FileDescriptor create_sealed(std::size_t bytes);
/// Checks a file that came from a peer. Throws unless it is sealed as `seal(file, others)` would do, and has
/// at least `bytes`.
void require_sealed(const FileDescriptor& file, std::size_t bytes, Permission others = Permission::write);

}  // namespace troupe
