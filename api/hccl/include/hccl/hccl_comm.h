// Communicators and groups of calls.
#pragma once

#include <acl/acl.h>
#include <hccl/hccl_types.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

void HcclCommConfigInit(HcclCommConfig* config);
/// A config may have the settings whose HcclCommConfigCapability is less than this.
uint32_t HcclGetCommConfigCapability(void);
/// For communicators made later. The environment variable overrides it.
HcclResult HcclSetConfig(HcclConfig config, HcclConfigValue configValue);
HcclResult HcclGetConfig(HcclConfig config, HcclConfigValue* configValue);

/// Good for one communicator. This process must live until all its ranks have joined.
HcclResult HcclGetRootInfo(HcclRootInfo* rootInfo);

// Each waits for every rank.
HcclResult HcclCommInitRootInfo(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank, HcclComm* comm);
HcclResult HcclCommInitRootInfoConfig(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                                      const HcclCommConfig* config, HcclComm* comm);
/// `clusterInfo` is the path of a rank table.
HcclResult HcclCommInitClusterInfo(const char* clusterInfo, uint32_t rank, HcclComm* comm);
HcclResult HcclCommInitClusterInfoConfig(const char* clusterInfo, uint32_t rank, HcclCommConfig* config,
                                         HcclComm* comm);
/// Rank i is on `devices[i]`, and all are in this process.
HcclResult HcclCommInitAll(uint32_t ndev, int32_t* devices, HcclComm* comms);
/// Rank i of the new communicator is `rankIds[i]` of `*comm`. Other ranks need not call; one that does, with
/// null `rankIds` and a `subCommId` of 0xffffffff, gets a null communicator.
HcclResult HcclCreateSubCommConfig(HcclComm* comm, uint32_t rankNum, uint32_t* rankIds, uint64_t subCommId,
                                   uint32_t subCommRankId, HcclCommConfig* config, HcclComm* subComm);
/// Waits for its work on every stream, but not for other ranks. Its threads, channels and windows end with
/// it.
HcclResult HcclCommDestroy(HcclComm comm);

HcclResult HcclGetRankSize(HcclComm comm, uint32_t* rankSize);
HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank);
/// `commName` has room for COMM_NAME_MAX_LENGTH bytes.
HcclResult HcclGetCommName(HcclComm comm, char* commName);
/// Of several ranks in this process, it gives the one on this thread's device.
HcclResult HcclCommGetHandleWithName(const char* commName, HcclComm* comm);

/// What has failed the communicator, or HCCL_SUCCESS. aclGetRecentErrMsg then gives the cause.
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* asyncError);
const char* HcclGetErrorString(HcclResult code);

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream);

/// Holds back this thread's operations, joins and destroys until the outermost HcclGroupEnd. Then sends and
/// receives that follow one another start together, and so do the calls that block.
HcclResult HcclGroupStart(void);
HcclResult HcclGroupEnd(void);
HcclResult HcclGroupStatusGet(bool* isGroupEnabled);

/// A collective, with one size on every rank. Any memory will do.
HcclResult HcclCommSymWinRegister(HcclComm comm, void* addr, uint64_t size, HcclCommSymWindow* winHandle,
                                  uint32_t flag);
/// Local. A peer that uses the window afterwards fails the communicator.
HcclResult HcclCommSymWinDeregister(HcclCommSymWindow winHandle);
/// The window that holds these bytes, and where they start in it.
HcclResult HcclCommSymWinGet(HcclComm comm, void* ptr, size_t size, HcclCommSymWindow* winHandle,
                             size_t* offset);

// These return HCCL_E_NOT_SUPPORT.
HcclResult HcclCommSuspend(HcclComm comm);
HcclResult HcclCommResume(HcclComm comm);
HcclResult HcclCommWorkingDevNicSet(HcclComm comm, uint32_t* ranks, bool* useBackup, uint32_t nRanks);
HcclResult HcclCommSetMemoryRange(HcclComm comm, void* baseVirPtr, size_t size, size_t alignment,
                                  uint64_t flags);
HcclResult HcclCommUnsetMemoryRange(HcclComm comm, void* baseVirPtr);
HcclResult HcclCommActivateCommMemory(HcclComm comm, void* virPtr, size_t size, size_t offset,
                                      aclrtDrvMemHandle handle, uint64_t flags);
HcclResult HcclCommDeactivateCommMemory(HcclComm comm, void* virPtr);

#ifdef __cplusplus
}
#endif
