// The ACL (Ascend runtime) calls for memory. Device memory and host memory are both plain host memory here.
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>
#include <set>

#include "stream.hpp"

namespace troupe::hccl {
namespace {

struct Allocations {
  std::mutex mutex;
  std::set<void*> live;
};

void allocate(void** result, std::size_t size) {
  required(result, "the place for the pointer");
  if (size == 0) throw_invalid("size is 0");
  void* memory = nullptr;
  if (posix_memalign(&memory, 64, size) != 0)
    throw HcclError(HCCL_E_OOM, concat("cannot allocate ", size, " bytes"));
  auto& allocations = leaked_singleton<Allocations>();
  const std::scoped_lock lock(allocations.mutex);
  allocations.live.insert(memory);
  *result = memory;
}

void release(void* memory) {
  auto& allocations = leaked_singleton<Allocations>();
  const std::scoped_lock lock(allocations.mutex);
  if (allocations.live.erase(required(memory, "the pointer")) == 0)
    throw_invalid("the pointer is not from aclrtMalloc or aclrtMallocHost, or has been freed");
  std::free(memory);
}

// Reads /proc/meminfo, because sysinfo() counts the page cache as used, though the kernel frees it on demand.
std::size_t meminfo_bytes(std::string_view label) {
  std::ifstream meminfo("/proc/meminfo");
  std::string name;
  for (std::size_t kib = 0; meminfo >> name >> kib;) {
    if (name == label) return kib * 1024;
    meminfo.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  throw HcclError(HCCL_E_SYSCALL, concat("cannot read \"", label, "\" from /proc/meminfo"));
}

void copy(void* dst, std::size_t room, const void* src, std::size_t count, aclrtStream stream) {
  required(dst, "dst");
  required(src, "src");
  check_range("count", count, 0, room);
  run_on(find_stream(stream), [=] { std::memmove(dst, src, count); });
}

void fill(void* dst, std::size_t room, std::int32_t value, std::size_t count, aclrtStream stream) {
  required(dst, "dst");
  check_range("count", count, 0, room);
  run_on(find_stream(stream), [=] { std::memset(dst, value, count); });
}

}  // namespace
}  // namespace troupe::hccl

using namespace troupe::hccl;

aclError aclrtMalloc(void** memory, size_t size, aclrtMemMallocPolicy) {
  return acl_call(__func__, [&] { allocate(memory, size); });
}

aclError aclrtMallocHost(void** memory, size_t size) {
  return acl_call(__func__, [&] { allocate(memory, size); });
}

aclError aclrtFree(void* memory) {
  return acl_call(__func__, [&] { release(memory); });
}

aclError aclrtFreeHost(void* memory) {
  return acl_call(__func__, [&] { release(memory); });
}

aclError aclrtGetMemInfo(aclrtMemAttr, size_t* free_bytes, size_t* total_bytes) {
  return acl_call(__func__, [&] {
    *required(free_bytes, "freeBytes") = meminfo_bytes("MemAvailable:");
    *required(total_bytes, "totalBytes") = meminfo_bytes("MemTotal:");
  });
}

aclError aclrtMemcpy(void* dst, size_t room, const void* src, size_t count, aclrtMemcpyKind) {
  return acl_call(__func__, [&] { copy(dst, room, src, count, nullptr); });
}

aclError aclrtMemcpyAsync(void* dst, size_t room, const void* src, size_t count, aclrtMemcpyKind,
                          aclrtStream stream) {
  return acl_call(__func__, [&] { copy(dst, room, src, count, stream); });
}

aclError aclrtMemset(void* dst, size_t room, int32_t value, size_t count) {
  return acl_call(__func__, [&] { fill(dst, room, value, count, nullptr); });
}

aclError aclrtMemsetAsync(void* dst, size_t room, int32_t value, size_t count, aclrtStream stream) {
  return acl_call(__func__, [&] { fill(dst, room, value, count, stream); });
}
