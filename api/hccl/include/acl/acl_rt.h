// Troupe's version of the devices, streams, events and memory of ACL, the CUDA-like runtime of Huawei's
// Ascend accelerators. It is for programs that use the HCCL collective library. A device is only a number,
// and all memory is host memory.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int aclError;
typedef void* aclrtStream;
typedef void* aclrtEvent;
typedef void* aclrtDrvMemHandle;

#define ACL_SUCCESS 0
#define ACL_ERROR_NONE 0
#define ACL_ERROR_INVALID_PARAM 100000
#define ACL_ERROR_BAD_ALLOC 200000
#define ACL_ERROR_RT_FEATURE_NOT_SUPPORT 207000
#define ACL_ERROR_RT_MEMORY_ALLOCATION 207001  // never returned: a shortage is ACL_ERROR_BAD_ALLOC
#define ACL_ERROR_RT_FAILURE 500003
#define ACL_ERROR_RT_STREAM_SYNC_TIMEOUT 507046

// The kind of a copy, and the policy of an allocation, are accepted and ignored.
typedef enum aclrtMemcpyKind {
  ACL_MEMCPY_HOST_TO_HOST = 0,
  ACL_MEMCPY_HOST_TO_DEVICE = 1,
  ACL_MEMCPY_DEVICE_TO_HOST = 2,
  ACL_MEMCPY_DEVICE_TO_DEVICE = 3,
  ACL_MEMCPY_DEFAULT = 4
} aclrtMemcpyKind;

typedef enum aclrtMemMallocPolicy {
  ACL_MEM_MALLOC_HUGE_FIRST = 0,
  ACL_MEM_MALLOC_HUGE_ONLY = 1,
  ACL_MEM_MALLOC_NORMAL_ONLY = 2,
  ACL_MEM_MALLOC_HUGE_FIRST_P2P = 3,
  ACL_MEM_MALLOC_HUGE_ONLY_P2P = 4,
  ACL_MEM_MALLOC_NORMAL_ONLY_P2P = 5,
  ACL_MEM_TYPE_LOW_BAND_WIDTH = 0x100,
  ACL_MEM_TYPE_HIGH_BAND_WIDTH = 0x1000
} aclrtMemMallocPolicy;

typedef enum aclrtMemAttr {
  ACL_DDR_MEM = 0,
  ACL_HBM_MEM = 1,
  ACL_DDR_MEM_HUGE = 2,
  ACL_DDR_MEM_NORMAL = 3,
  ACL_HBM_MEM_HUGE = 4,
  ACL_HBM_MEM_NORMAL = 5,
  ACL_DDR_MEM_P2P_HUGE = 6,
  ACL_DDR_MEM_P2P_NORMAL = 7,
  ACL_HBM_MEM_P2P_HUGE = 8,
  ACL_HBM_MEM_P2P_NORMAL = 9,
  ACL_HBM_MEM_HUGE1G = 10,
  ACL_HBM_MEM_P2P_HUGE1G = 11
} aclrtMemAttr;

typedef enum aclrtFloatOverflowMode {
  ACL_RT_OVERFLOW_MODE_SATURATION = 0,
  ACL_RT_OVERFLOW_MODE_INFNAN = 1,
  ACL_RT_OVERFLOW_MODE_UNDEF = 2
} aclrtFloatOverflowMode;

/// Gives the number of devices that ASCEND_RT_VISIBLE_DEVICES lists, or 8 if it is not set.
aclError aclrtGetDeviceCount(uint32_t* count);
/// Sets the calling thread's device. Each thread starts on device 0.
aclError aclrtSetDevice(int32_t deviceId);
aclError aclrtGetDevice(int32_t* deviceId);
/// Only checks `deviceId`. It frees nothing.
aclError aclrtResetDevice(int32_t deviceId);
/// Synchronises every stream that was created on this thread's device.
aclError aclrtSynchronizeDevice(void);
/// Always returns "TroupeHost", so that a program takes no code path that is meant for a particular Ascend
/// chip.
const char* aclrtGetSocName(void);
/// Floats always overflow to infinity, so ACL_RT_OVERFLOW_MODE_SATURATION is not supported.
aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode);

/// A stream runs its work in order, in the background. A call that is given a null stream runs on the calling
/// thread instead.
aclError aclrtCreateStream(aclrtStream* stream);
/// Synchronises the stream first. The stream is destroyed even if that fails.
aclError aclrtDestroyStream(aclrtStream stream);
/// Waits for the work that is queued now. Returns ACL_ERROR_RT_FAILURE if any work has failed since the
/// previous synchronisation.
aclError aclrtSynchronizeStream(aclrtStream stream);
/// `timeout` is in milliseconds, and -1 means no limit. The work continues after a timeout.
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout);

#define ACL_CONTINUE_ON_FAILURE 0U
#define ACL_STOP_ON_FAILURE 1U

/// With ACL_STOP_ON_FAILURE, the stream skips all work after a failure, and every synchronisation reports
/// that failure. A skipped HCCL call fails its communicator, since the other ranks would wait for it. The
/// null stream has no mode.
aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode);

#define ACL_EVENT_SYNC 0x1U
#define ACL_EVENT_CAPTURE_STREAM_PROGRESS 0x2U
#define ACL_EVENT_TIME_LINE 0x8U

typedef enum aclrtEventRecordedStatus {
  ACL_EVENT_RECORDED_STATUS_NOT_READY = 0,
  ACL_EVENT_RECORDED_STATUS_COMPLETE = 1
} aclrtEventRecordedStatus;

/// Creates an event that can be waited for and timed. An event marks a point in a stream's work, and each
/// call of aclrtRecordEvent makes a new "record" of such a point. A wait before the first record does
/// nothing.
aclError aclrtCreateEvent(aclrtEvent* event);
/// `flag` says what the event can do: waiting and resetting need ACL_EVENT_SYNC, and timing needs
/// ACL_EVENT_TIME_LINE. A wait before the first record, or after a reset, waits for the next record, and
/// fails if none is made within the time in the environment variable HCCL_EXEC_TIMEOUT.
aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag);
/// Records that are already queued still complete. A wait for a record that has not been made fails.
aclError aclrtDestroyEvent(aclrtEvent event);
/// Makes a record, which completes when the stream has finished the work that is queued now. The call is
/// refused while this thread's open group (HcclGroupStart) holds an operation for the stream, since that
/// operation is not queued yet and the record would come before it.
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
/// Blocks the stream until the event's latest record completes. The wait fails if the work before that record
/// failed.
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event);
/// Makes later waits wait for the next record. This affects only an event from aclrtCreateEventWithFlag.
aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream);
/// Waits for the latest record, if there is one. Returns ACL_ERROR_RT_FAILURE if the work before it failed.
aclError aclrtSynchronizeEvent(aclrtEvent event);
/// An event that was never recorded is complete.
aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status);
/// The milliseconds between the latest records of two events, both of which must have completed.
aclError aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent);

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy policy);
aclError aclrtMallocHost(void** hostPtr, size_t size);
aclError aclrtFree(void* devPtr);
aclError aclrtFreeHost(void* hostPtr);
/// Gives the host's available and total memory, which all devices share. `attr` is ignored.
aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t* freeBytes, size_t* totalBytes);

// These write `count` bytes to `dst`, which has room for `destMax`. The forms without a stream run at once,
// and do not wait for any stream's work.
aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind);
aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind,
                          aclrtStream stream);
aclError aclrtMemset(void* dst, size_t destMax, int32_t value, size_t count);
aclError aclrtMemsetAsync(void* dst, size_t destMax, int32_t value, size_t count, aclrtStream stream);

typedef enum aclrtMemHandleType { ACL_MEM_HANDLE_TYPE_NONE = 0 } aclrtMemHandleType;
typedef enum aclrtMemAllocationType { ACL_MEM_ALLOCATION_TYPE_PINNED = 0 } aclrtMemAllocationType;

typedef enum aclrtMemLocationType {
  ACL_MEM_LOCATION_TYPE_HOST = 0,
  ACL_MEM_LOCATION_TYPE_DEVICE = 1
} aclrtMemLocationType;

typedef struct aclrtMemLocation {
  uint32_t id;
  aclrtMemLocationType type;
} aclrtMemLocation;

typedef struct aclrtPhysicalMemProp {
  aclrtMemHandleType handleType;
  aclrtMemAllocationType allocationType;
  aclrtMemAttr memAttr;
  aclrtMemLocation location;
  uint64_t reserve;
} aclrtPhysicalMemProp;

typedef enum aclrtMemGranularityOptions {
  ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM = 0,
  ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED = 1,
  ACL_RT_MEM_ALLOC_GRANULARITY_UNDEF = 0xffff
} aclrtMemGranularityOptions;

// Virtual memory management. These return ACL_ERROR_RT_FEATURE_NOT_SUPPORT.
aclError aclrtReserveMemAddress(void** virPtr, size_t size, size_t alignment, void* expectPtr,
                                uint64_t flags);
aclError aclrtReleaseMemAddress(void* virPtr);
aclError aclrtMallocPhysical(aclrtDrvMemHandle* handle, size_t size, const aclrtPhysicalMemProp* prop,
                             uint64_t flags);
aclError aclrtFreePhysical(aclrtDrvMemHandle handle);
aclError aclrtMapMem(void* virPtr, size_t size, size_t offset, aclrtDrvMemHandle handle, uint64_t flags);
aclError aclrtUnmapMem(void* virPtr);
aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp* prop, aclrtMemGranularityOptions option,
                                          size_t* granularity);

#ifdef __cplusplus
}
#endif
