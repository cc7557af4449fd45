#include "platform/os/memory.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>

namespace troupe {
namespace {

Mapping map(int flags, int file, std::size_t bytes, Permission permission) {
  if (bytes == 0) return {};
  const int protection = permission == Permission::write ? PROT_READ | PROT_WRITE : PROT_READ;
  void* start = mmap(nullptr, bytes, protection, flags, file, 0);
  if (start == MAP_FAILED) {
    const int cause = errno;
    throw system_failure(fmt::format("map {} bytes", bytes), cause);
  }
  return {static_cast<std::byte*>(start), Unmap{bytes}};
}

int seals_for(Permission others) {
  return F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL | (others == Permission::read ? F_SEAL_FUTURE_WRITE : 0);
}

}  // namespace

void Unmap::operator()(std::byte* start) const { munmap(start, bytes); }

Mapping map_private(std::size_t bytes) {
  return map(MAP_PRIVATE | MAP_ANONYMOUS, -1, bytes, Permission::write);
}

Mapping map_shared(const FileDescriptor& file, std::size_t bytes, Permission permission) {
  return map(MAP_SHARED, file.get(), bytes, permission);
}

FileDescriptor create_memory(std::size_t bytes) {
  // Check the file size limit first, because exceeding it in ftruncate would raise SIGXFSZ.
  rlimit file_size{};
  if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < bytes) {
    throw system_failure("size shared memory", EFBIG);
  }
  FileDescriptor file(
      checked(memfd_create("troupe", MFD_CLOEXEC | MFD_ALLOW_SEALING), "create shared memory"));
  checked(ftruncate(file.get(), static_cast<off_t>(bytes)), "size shared memory");
  return file;
}

void seal(const FileDescriptor& file, Permission others) {
  checked(fcntl(file.get(), F_ADD_SEALS, seals_for(others)), "seal shared memory, which takes Linux 5.1");
}

FileDescriptor create_sealed(std::size_t bytes) {
  FileDescriptor file = create_memory(bytes);
  seal(file, Permission::write);
  return file;
}

// The file must be on tmpfs, because reading a hugetlbfs file can raise SIGBUS whatever its seals are.
void require_sealed(const FileDescriptor& file, std::size_t bytes, Permission others) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status{};
  struct statfs system{};
  const bool valid = seals >= 0 && (seals & seals_for(others)) == seals_for(others) &&
                     fstat(file.get(), &status) == 0 && static_cast<std::size_t>(status.st_size) >= bytes &&
                     fstatfs(file.get(), &system) == 0 && system.f_type == TMPFS_MAGIC;
  if (!valid) throw Error(ErrorCode::protocol, "the peer's shared memory is not sealed, or is too small");
}

}  // namespace troupe
