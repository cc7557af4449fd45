// The calls of HCCL, Huawei's NCCL-like collective library, that create, query and destroy communicators,
// that group calls, and that register windows (memory that other ranks can access directly). Troupe
// implements them on host memory; see docs/hccl.md.
#pragma once

#include <acl/acl.h>
#include <hccl/hccl_types.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

void HcclCommConfigInit(HcclCommConfig* config);
/// Says which settings of HcclCommConfig are supported: those whose HcclCommConfigCapability is less than the
/// result.
uint32_t HcclGetCommConfigCapability(void);
/// With `config` HCCL_DETERMINISTIC, sets the level of determinism (0, 1 or 2) for communicators that are
/// created later. Level 2 fixes the order of every reduction. The environment variable of that name overrides
/// it.
HcclResult HcclSetConfig(HcclConfig config, HcclConfigValue configValue);
HcclResult HcclGetConfig(HcclConfig config, HcclConfigValue* configValue);

/// Creates the address at which one communicator's ranks meet. Pass it to every rank. This process must live
/// until all of them have joined.
HcclResult HcclGetRootInfo(HcclRootInfo* rootInfo);

// Each of these creates a communicator, and waits for all its ranks.
HcclResult HcclCommInitRootInfo(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank, HcclComm* comm);
HcclResult HcclCommInitRootInfoConfig(uint32_t nRanks, const HcclRootInfo* rootInfo, uint32_t rank,
                                      const HcclCommConfig* config, HcclComm* comm);
/// `clusterInfo` is the path of a rank table, a JSON file that lists the ranks and their hosts.
HcclResult HcclCommInitClusterInfo(const char* clusterInfo, uint32_t rank, HcclComm* comm);
HcclResult HcclCommInitClusterInfoConfig(const char* clusterInfo, uint32_t rank, HcclCommConfig* config,
                                         HcclComm* comm);
/// Creates all `ndev` ranks in this process. Rank i is on `devices[i]`.
HcclResult HcclCommInitAll(uint32_t ndev, int32_t* devices, HcclComm* comms);
/// Rank i of the new communicator is rank `rankIds[i]` of `*comm`. Every member passes the same `subCommId`,
/// and its own new rank as `subCommRankId`. Ranks that are not members need not call. If one does, with null
/// `rankIds` and a `subCommId` of 0xffffffff, it gets a null communicator.
HcclResult HcclCreateSubCommConfig(HcclComm* comm, uint32_t rankNum, uint32_t* rankIds, uint64_t subCommId,
                                   uint32_t subCommRankId, HcclCommConfig* config, HcclComm* subComm);
/// Waits for the communicator's work on every stream, but not for other ranks. Also destroys its windows, and
/// the threads and channels of hccl_res.h.
HcclResult HcclCommDestroy(HcclComm comm);

HcclResult HcclGetRankSize(HcclComm comm, uint32_t* rankSize);
HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank);
/// `commName` must have room for COMM_NAME_MAX_LENGTH bytes.
HcclResult HcclGetCommName(HcclComm comm, char* commName);
/// Finds a communicator by name. If several of its ranks are in this process, prefers the one on this
/// thread's device.
HcclResult HcclCommGetHandleWithName(const char* commName, HcclComm* comm);

/// Sets `asyncError` to the error that has failed the communicator, or to HCCL_SUCCESS. After an error,
/// aclGetRecentErrMsg gives the cause.
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* asyncError);
const char* HcclGetErrorString(HcclResult code);

HcclResult HcclBarrier(HcclComm comm, aclrtStream stream);

/// Defers this thread's operations, and its creation and destruction of communicators, until the outermost
/// HcclGroupEnd. Consecutive sends and receives then start together, and calls that block run concurrently.
HcclResult HcclGroupStart(void);
HcclResult HcclGroupEnd(void);
HcclResult HcclGroupStatusGet(bool* isGroupEnabled);

/// A collective that lets the other ranks access this memory through the calls in hcomm/hcomm_primitives.h.
/// Any memory may be registered, but every rank must give the same size. `flag` is an HCCL_WIN_* value, and
/// makes no difference.
HcclResult HcclCommSymWinRegister(HcclComm comm, void* addr, uint64_t size, HcclCommSymWindow* winHandle,
                                  uint32_t flag);
/// Not a collective. If a peer uses the window afterwards, the communicator fails.
HcclResult HcclCommSymWinDeregister(HcclCommSymWindow winHandle);
/// Finds the window that contains these bytes, and their offset in it.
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
