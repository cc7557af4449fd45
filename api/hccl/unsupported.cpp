// Calls that are declared so that programs compile and link, but that Troupe does not support.
#include "entry_points.hpp"

using namespace troupe::hccl;

namespace {

aclError no_virtual_memory(const char* call) {
  return acl_error_of(unsupported(call, "virtual memory management. Use aclrtMalloc"));
}

aclError no_profiler(const char* call) {
  return acl_error_of(unsupported(call, "the Ascend profiler. Set TROUPE_TRACE for a trace of the calls"));
}

}  // namespace

HcclResult HcclCommSuspend(HcclComm) { return unsupported(__func__); }
HcclResult HcclCommResume(HcclComm) { return unsupported(__func__); }
HcclResult HcclCommWorkingDevNicSet(HcclComm, uint32_t*, bool*, uint32_t) { return unsupported(__func__); }
HcclResult HcclCommSetMemoryRange(HcclComm, void*, size_t, size_t, uint64_t) { return unsupported(__func__); }
HcclResult HcclCommUnsetMemoryRange(HcclComm, void*) { return unsupported(__func__); }
HcclResult HcclCommDeactivateCommMemory(HcclComm, void*) { return unsupported(__func__); }
int32_t HcommAclrtNotifyRecordOnThread(ThreadHandle, uint64_t) { return unsupported(__func__); }
int32_t HcommAclrtNotifyWaitOnThread(ThreadHandle, uint64_t, uint32_t) { return unsupported(__func__); }

HcclResult HcclCommActivateCommMemory(HcclComm, void*, size_t, size_t, aclrtDrvMemHandle, uint64_t) {
  return unsupported(__func__);
}

HcclResult HcclCommMemReg(HcclComm, const char*, const CommMem*, HcclMemHandle*) {
  return unsupported(__func__);
}

HcclResult HcclChannelGetRemoteMems(HcclComm, ChannelHandle, uint32_t*, CommMem**, char***) {
  return unsupported(__func__);
}

aclError aclrtReserveMemAddress(void**, size_t, size_t, void*, uint64_t) {
  return no_virtual_memory(__func__);
}
aclError aclrtReleaseMemAddress(void*) { return no_virtual_memory(__func__); }
aclError aclrtFreePhysical(aclrtDrvMemHandle) { return no_virtual_memory(__func__); }
aclError aclrtUnmapMem(void*) { return no_virtual_memory(__func__); }

aclError aclrtMapMem(void*, size_t, size_t, aclrtDrvMemHandle, uint64_t) {
  return no_virtual_memory(__func__);
}

aclError aclrtMallocPhysical(aclrtDrvMemHandle*, size_t, const aclrtPhysicalMemProp*, uint64_t) {
  return no_virtual_memory(__func__);
}

aclError aclrtMemGetAllocationGranularity(aclrtPhysicalMemProp*, aclrtMemGranularityOptions, size_t*) {
  return no_virtual_memory(__func__);
}

aclError aclprofInit(const char*, size_t) { return no_profiler(__func__); }
aclError aclprofStart(const aclprofConfig*) { return no_profiler(__func__); }
aclError aclprofStop(const aclprofConfig*) { return no_profiler(__func__); }
aclError aclprofDestroyConfig(const aclprofConfig*) { return no_profiler(__func__); }
aclError aclprofFinalize() { return no_profiler(__func__); }

aclprofConfig* aclprofCreateConfig(uint32_t*, uint32_t, aclprofAicoreMetrics, const aclprofAicoreEvents*,
                                   uint64_t) {
  no_profiler(__func__);
  return nullptr;
}
