// Calls that are declared so that programs compile and link, but that Troupe does not support.
#include "boundary.hpp"

using namespace troupe::hccl;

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
