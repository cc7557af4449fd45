#include "transport/mmio/region.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <atomic>
#include <cerrno>

namespace troupe::mmio {
namespace {

// C++ fences order only ordinary memory between this machine's cores. These barriers also order
// write-combining and device memory, as seen by a device.
void finish_accesses() {
#if defined(__x86_64__)
  asm volatile("mfence" ::: "memory");
#elif defined(__aarch64__)
  asm volatile("dmb sy" ::: "memory");
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

void finish_loads() {
#if defined(__x86_64__)
  asm volatile("lfence" ::: "memory");
#elif defined(__aarch64__)
  asm volatile("dmb ld" ::: "memory");
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

Layout lay_out(const std::string& path, const FileDescriptor& file, int ranks) {
  if (ranks > Layout::max_ranks) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the job has {} ranks, but mmio serves at most {}", ranks, Layout::max_ranks));
  }
  struct stat status{};
  checked(fstat(file.get(), &status), "read the size of TROUPE_MMIO_PATH");
  const auto bytes = static_cast<std::size_t>(status.st_size);
  if (bytes < Layout::min_bytes(ranks)) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("TROUPE_MMIO_PATH {} is too small: it has {} bytes, and a job of size {} needs {}", path,
                    bytes, ranks, Layout::min_bytes(ranks)));
  }
  return {bytes, ranks};
}

Mapping map_region(const std::string& path, const FileDescriptor& file, std::size_t bytes) {
  try {
    return map_shared(file, bytes);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("TROUPE_MMIO_PATH {}: {}", path, error.what()));
  }
}

[[noreturn]] void refuse(int rank, std::size_t width, std::size_t offset, std::string_view why) {
  throw Error(ErrorCode::internal, fmt::format("rank {}'s {}-bit access at {:#x} in the mmio region {}", rank,
                                               width * 8, offset, why));
}

}  // namespace

FileDescriptor open_region(const std::string& path) {
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY));
  const int cause = errno;
  if (!file) throw system_failure("open TROUPE_MMIO_PATH " + path, cause);
  return file;
}

Region::Region(const std::string& path, int rank, int ranks) : Region(path, open_region(path), rank, ranks) {}

Region::Region(const std::string& path, const FileDescriptor& file, int rank, int ranks)
    : path_(path),
      rank_(rank),
      layout_(lay_out(path, file, ranks)),
      memory_(map_region(path, file, layout_.used_bytes())) {}

template <class Word>
volatile Word* Region::checked_address(Access access, std::size_t offset, std::size_t count) const {
  const auto require = [&](bool rule, std::string_view why) {
    if (!rule) [[unlikely]]
      refuse(rank_, sizeof(Word), offset, why);
  };
  require(offset < layout_.used_bytes(), "is out of bounds");
  require(offset % sizeof(Word) == 0, "is not aligned");
  const Layout::Zone zone = layout_.zone_at(offset);
  require(sizeof(Word) == (zone.use == Layout::Use::slots ? 8 : 4), "has the wrong width");
  require(count <= (zone.end - offset) / sizeof(Word), "runs out of bounds");
  const bool own = zone.writer == rank_;
  require(access == Access::load || own, "writes another rank's word");
  require(access == Access::store || !own || zone.use != Layout::Use::doorbell, "reads its doorbell back");
  return reinterpret_cast<volatile Word*>(memory_.get() + offset);
}

std::uint32_t Region::load(std::size_t offset) const {
  const std::uint32_t value = *checked_address<std::uint32_t>(Access::load, offset, 1);
  finish_loads();
  return value;
}

void Region::store(std::size_t offset, std::uint32_t value) {
  volatile std::uint32_t* const word = checked_address<std::uint32_t>(Access::store, offset, 1);
  finish_accesses();
  *word = value;
}

void Region::read(std::size_t offset, std::span<std::uint64_t> words) const {
  const volatile std::uint64_t* from = checked_address<std::uint64_t>(Access::load, offset, words.size());
  for (std::uint64_t& word : words) word = *from++;
}

void Region::write(std::size_t offset, std::span<const std::uint64_t> words) {
  volatile std::uint64_t* to = checked_address<std::uint64_t>(Access::store, offset, words.size());
  for (const std::uint64_t word : words) *to++ = word;
}

}  // namespace troupe::mmio
