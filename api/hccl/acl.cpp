// The ACL (Ascend runtime) calls for devices and streams.
#include <algorithm>
#include <cstdlib>

#include "stream.hpp"

namespace troupe::hccl {
namespace {

void synchronize(const std::shared_ptr<Stream>& stream, std::int32_t milliseconds = -1) {
  if (milliseconds < -1) throw_invalid("timeout is ", milliseconds, ", but must be -1 or more");
  try {
    if (!stream) return;
    if (milliseconds < 0 ? stream->synchronize()
                         : stream->synchronize(std::chrono::milliseconds(milliseconds)))
      return;
  } catch (...) {
    // Report a runtime failure whatever the cause was, since this call's own arguments were fine.
    throw HcclError(HCCL_E_RUNTIME, current_error().what());
  }
  throw HcclError(HCCL_E_TIMEOUT, concat("the stream is still at work after ", milliseconds, " ms"));
}

std::uint32_t device_count() {
  const char* const listed = std::getenv("ASCEND_RT_VISIBLE_DEVICES");
  if (listed == nullptr || *listed == '\0') return 8;
  return 1 + static_cast<std::uint32_t>(std::ranges::count(std::string_view(listed), ','));
}

}  // namespace

int& current_device() {
  thread_local int device = 0;
  return device;
}

int checked_device(std::int32_t device) {
  if (device >= 0 && static_cast<std::uint32_t>(device) < device_count()) return device;
  throw_invalid("there is no device ", device, ": there are ", device_count(),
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
      keep_first_error(first, [&] { synchronize(entry.second); });
    if (first) std::rethrow_exception(first);
  });
}

const char* aclrtGetSocName() { return "TroupeHost"; }

aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode) {
  if (mode == ACL_RT_OVERFLOW_MODE_SATURATION)
    return acl_error_of(unsupported(__func__, "saturation: floats overflow to infinity"));
  return acl_call(__func__, [&] {
    check_range("mode", mode, ACL_RT_OVERFLOW_MODE_SATURATION, ACL_RT_OVERFLOW_MODE_INFNAN);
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

aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode) {
  return acl_call(__func__, [&] {
    check_range("mode", mode, ACL_CONTINUE_ON_FAILURE, ACL_STOP_ON_FAILURE);
    find_stream(required(stream, "stream"))->set_stop_on_failure(mode == ACL_STOP_ON_FAILURE);
  });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return acl_call(__func__, [&] { synchronize(find_stream(stream)); });
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout) {
  return acl_call(__func__, [&] { synchronize(find_stream(stream), timeout); });
}
