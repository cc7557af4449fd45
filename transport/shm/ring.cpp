#include "transport/shm/ring.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace troupe::shm {

std::size_t rings_bytes(const Geometry& geometry) {
  return Ring::bytes(geometry.send_depth, geometry.slot_bytes) +
         Ring::bytes(geometry.receive_depth, geometry.slot_bytes);
}

Descriptor create_rings(const Geometry& geometry) {
  const std::size_t bytes = rings_bytes(geometry);
  // Past this limit ftruncate would raise SIGXFSZ.
  rlimit file_size{};
  if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < bytes) {
    throw system_failure("size shared memory", EFBIG);
  }
  Descriptor file(checked(memfd_create("troupe", MFD_CLOEXEC | MFD_ALLOW_SEALING), "create shared memory"));
  checked(ftruncate(file.get(), static_cast<off_t>(bytes)), "size shared memory");
  checked(fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), "seal shared memory");
  return file;
}

Mapping map_rings(const Descriptor& file, const Geometry& geometry) {
  const std::size_t bytes = rings_bytes(geometry);
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0 ||
      static_cast<std::size_t>(status.st_size) < bytes) {
    throw Error(ErrorCode::protocol, "the peer's shared memory is not sealed, or is too small");
  }
  return map_shared(file, bytes);
}

}  // namespace troupe::shm
