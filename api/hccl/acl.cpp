// The acl calls.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <set>

#include "stream.hpp"

namespace troupe::hccl {
namespace {

struct Allocations {
  std::mutex mutex;
  std::set<void*> live;
};

template <class Body>
aclError acl_call(const char* call, const Body& body) noexcept {
  switch (guarded(call, body)) {
    case HCCL_SUCCESS: return ACL_SUCCESS;
    case HCCL_E_PARA:
    case HCCL_E_PTR: return ACL_ERROR_INVALID_PARAM;
    case HCCL_E_OOM: return ACL_ERROR_BAD_ALLOC;
    case HCCL_E_TIMEOUT: return ACL_ERROR_RT_STREAM_SYNC_TIMEOUT;
    default: return ACL_ERROR_RT_FAILURE;
  }
}

void synchronize(const std::shared_ptr<Stream>& stream, std::int32_t milliseconds = -1) {
  if (milliseconds < -1) refuse("timeout is ", milliseconds, ", but must be -1 or more");
  try {
    if (!stream) return;
    if (milliseconds < 0 ? stream->synchronize()
                         : stream->synchronize(std::chrono::milliseconds(milliseconds)))
      return;
  } catch (...) {
    // Whatever its code, it is no fault of this call's arguments.
    throw Failure(HCCL_E_RUNTIME, current_failure().what());
  }
  throw Failure(HCCL_E_TIMEOUT, text("the stream is still at work after ", milliseconds, " ms"));
}

std::uint32_t device_count() {
  const char* const listed = std::getenv("ASCEND_RT_VISIBLE_DEVICES");
  if (listed == nullptr || *listed == '\0') return 8;
  return 1 + static_cast<std::uint32_t>(std::ranges::count(std::string_view(listed), ','));
}

void allocate(void** result, std::size_t size) {
  required(result, "the place for the pointer");
  if (size == 0) refuse("size is 0");
  void* memory = nullptr;
  if (posix_memalign(&memory, 64, size) != 0)
    throw Failure(HCCL_E_OOM, text("cannot allocate ", size, " bytes"));
  auto& allocations = everlasting<Allocations>();
  const std::scoped_lock lock(allocations.mutex);
  allocations.live.insert(memory);
  *result = memory;
}

void release(void* memory) {
  auto& allocations = everlasting<Allocations>();
  const std::scoped_lock lock(allocations.mutex);
  if (allocations.live.erase(required(memory, "the pointer")) == 0)
    refuse("the pointer is not from aclrtMalloc or aclrtMallocHost, or has been freed");
  std::free(memory);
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

int& current_device() {
  thread_local int device = 0;
  return device;
}

int checked_device(std::int32_t device) {
  if (device >= 0 && static_cast<std::uint32_t>(device) < device_count()) return device;
  refuse("there is no device ", device, ": there are ", device_count(),
         ", which ASCEND_RT_VISIBLE_DEVICES sets");
}

}  // namespace troupe::hccl

using namespace troupe::hccl;

aclError aclInit(const char*) { return ACL_SUCCESS; }
aclError aclFinalize() { return ACL_SUCCESS; }

aclError aclrtGetDeviceCount(uint32_t* count) {
  return acl_call(__func__, [&] { *required(count, "count") = device_count(); });
}

aclError aclrtSetDevice(int32_t device) {
  return acl_call(__func__, [&] { current_device() = checked_device(device); });
}

aclError aclrtGetDevice(int32_t* device) {
  return acl_call(__func__, [&] { *required(device, "deviceId") = current_device(); });
}

aclError aclrtResetDevice(int32_t device) {
  return acl_call(__func__, [&] { checked_device(device); });
}

aclError aclrtSynchronizeDevice() {
  return acl_call(__func__, [] {
    std::exception_ptr first;
    const auto here = [](const Stream& stream) { return stream.device() == current_device(); };
    for (const auto& entry : handles<Stream>().select(here))
      keep_first(first, [&] { synchronize(entry.second); });
    if (first) std::rethrow_exception(first);
  });
}

aclError aclrtCreateStream(aclrtStream* stream) {
  return acl_call(__func__, [&] {
    required(stream, "stream");
    *stream = as_pointer(handles<Stream>().add(std::make_shared<Stream>()));
  });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return acl_call(__func__, [&] { synchronize(handles<Stream>().take(as_number(stream), "stream")); });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return acl_call(__func__, [&] { synchronize(find_stream(stream)); });
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout) {
  return acl_call(__func__, [&] { synchronize(find_stream(stream), timeout); });
}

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
