// Devices, streams, events and memory. A device is only a number, and all memory is the host's.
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

// Neither a kind nor a policy makes any difference.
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

/// As many as ASCEND_RT_VISIBLE_DEVICES lists, or 8.
aclError aclrtGetDeviceCount(uint32_t* count);
/// For the calling thread, which starts on device 0.
aclError aclrtSetDevice(int32_t deviceId);
aclError aclrtGetDevice(int32_t* deviceId);
/// Frees nothing.
aclError aclrtResetDevice(int32_t deviceId);
/// Synchronises every stream that was created on this thread's device.
aclError aclrtSynchronizeDevice(void);
/// Always "TroupeHost", so that a program takes no path that is meant for one Ascend chip.
const char* aclrtGetSocName(void);
/// Floats always overflow to infinity, so ACL_RT_OVERFLOW_MODE_SATURATION is not supported.
aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode);

/// A stream runs its work in order, behind the caller's back. A call on the null stream blocks instead.
aclError aclrtCreateStream(aclrtStream* stream);
/// Synchronises first. The stream is gone even if that fails.
aclError aclrtDestroyStream(aclrtStream stream);
/// Waits for the work so far. ACL_ERROR_RT_FAILURE if any has failed since the last time.
aclError aclrtSynchronizeStream(aclrtStream stream);
/// In milliseconds; -1 has no limit. The work goes on after a timeout.
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout);

#define ACL_CONTINUE_ON_FAILURE 0U
#define ACL_STOP_ON_FAILURE 1U

/// With ACL_STOP_ON_FAILURE, the stream skips all work after a failure, and every synchronisation reports
/// that failure. A call that is skipped fails its communicator. The null stream has no mode.
aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode);

#define ACL_EVENT_SYNC 0x1U
#define ACL_EVENT_CAPTURE_STREAM_PROGRESS 0x2U
#define ACL_EVENT_TIME_LINE 0x8U

typedef enum aclrtEventRecordedStatus {
  ACL_EVENT_RECORDED_STATUS_NOT_READY = 0,
  ACL_EVENT_RECORDED_STATUS_COMPLETE = 1
} aclrtEventRecordedStatus;

/// The event can be waited for and timed. A wait before its first record does nothing.
aclError aclrtCreateEvent(aclrtEvent* event);
/// Waiting and resetting need ACL_EVENT_SYNC, and timing needs ACL_EVENT_TIME_LINE. A wait before the first
/// record, or after a reset, is for the next record, and fails if none is made within HCCL_EXEC_TIMEOUT.
aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag);
/// Records that are queued still complete. A wait for a record that has not been made fails.
aclError aclrtDestroyEvent(aclrtEvent event);
/// The record completes when the stream has finished the work that it has now. Refused while this thread's
/// group holds back an operation for the stream.
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
/// Holds up the stream until the latest record completes. The wait fails if the work before the record did.
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event);
/// Affects only later waits, and only on an event from aclrtCreateEventWithFlag.
aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream);
/// Waits for the latest record, if there is one. ACL_ERROR_RT_FAILURE if the work before it failed.
aclError aclrtSynchronizeEvent(aclrtEvent event);
/// An event that was never recorded is complete.
aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status);
/// The milliseconds between the latest records of two events, both of which must have completed.
aclError aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent);

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy policy);
aclError aclrtMallocHost(void** hostPtr, size_t size);
aclError aclrtFree(void* devPtr);
aclError aclrtFreeHost(void* hostPtr);
/// The host's available and total memory, whatever `attr` is. Every device shares it.
aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t* freeBytes, size_t* totalBytes);

// `count` bytes, of the `destMax` that there is room for. The plain forms wait for no stream.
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
