// The resources with which a program of HCCL, Huawei's collective library, writes its own collectives. It
// builds them from the "primitives" of hcomm/hcomm_primitives.h, which copy and reduce data in other ranks'
// memory. All of these resources last as long as their communicator:
//   buffer   scratch memory that a rank's peers can access
//   channel  a connection to one peer, through which primitives reach that peer's memory
//   thread   a queue that runs primitives in order, in the background
//   notify   a counting semaphore, on a channel or on a thread
// An `engine` argument names a kind of processor on Huawei's hardware. In Troupe, all engines behave alike.
#pragma once

#include <acl/acl_rt.h>
#include <hccl/hccl_types.h>
#include <hcomm/hcomm_res_defs.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void* HcclMemHandle;

/// Describes a one-sided channel to acquire. Initialise it with HcclChannelDescInit, and then set
/// `remoteRank` and `notifyNum`, the number of notifies (counting semaphores) at this end.
typedef struct {
  CommAbiHeader header;
  uint32_t remoteRank;
  CommProtocol channelProtocol;
  EndpointDesc localEndpoint;
  EndpointDesc remoteEndpoint;
  uint32_t notifyNum;  // up to 1,024
  HcclMemHandle* memHandles;
  uint32_t memHandleNum;  // must be 0
  uint8_t raws[128];
} HcclChannelDesc;

HcclResult HcclChannelDescInit(HcclChannelDesc* channelDesc, uint32_t descNum);

/// Returns this rank's scratch buffer, which the peers of its channels can access. The buffer starts zeroed,
/// and no built-in operation uses it.
HcclResult HcclGetHcclBuffer(HcclComm comm, void** buffer, uint64_t* size);

/// Opens channels, and waits for each peer to acquire its end. Calling it again gives the same channels: the
/// nth descriptor for one peer and engine always names the same one.
HcclResult HcclChannelAcquire(HcclComm comm, CommEngine engine, const HcclChannelDesc* channelDescs,
                              uint32_t channelNum, ChannelHandle* channels);
/// Returns the peer's scratch buffer. Pass the address only to the Hcomm primitives: a load or a store
/// faults.
HcclResult HcclChannelGetHcclBuffer(HcclComm comm, ChannelHandle channel, void** buffer, uint64_t* size);

/// Creates threads for running primitives, each with a stream of its own.
HcclResult HcclThreadAcquire(HcclComm comm, CommEngine engine, uint32_t threadNum,
                             uint32_t notifyNumPerThread, ThreadHandle* threads);
/// Returns the thread that runs its primitives on `stream`.
HcclResult HcclThreadAcquireWithStream(HcclComm comm, CommEngine engine, aclrtStream stream,
                                       uint32_t notifyNum, ThreadHandle* thread);

// A context is zeroed memory for the program's own state, which the communicator keeps under the key
// (`ctxTag`, `engine`). HcclEngineCtxCopy copies `size` bytes from `srcCtx` into the context, at
// `dstCtxOffset`.
HcclResult HcclEngineCtxCreate(HcclComm comm, const char* ctxTag, CommEngine engine, uint64_t size,
                               void** ctx);
HcclResult HcclEngineCtxGet(HcclComm comm, const char* ctxTag, CommEngine engine, void** ctx, uint64_t* size);
HcclResult HcclEngineCtxCopy(HcclComm comm, CommEngine engine, const char* ctxTag, const void* srcCtx,
                             uint64_t size, uint64_t dstCtxOffset);
HcclResult HcclEngineCtxDestroy(HcclComm comm, const char* ctxTag, CommEngine engine);

// These return HCCL_E_NOT_SUPPORT.
HcclResult HcclCommMemReg(HcclComm comm, const char* memTag, const CommMem* mem, HcclMemHandle* memHandle);
HcclResult HcclChannelGetRemoteMems(HcclComm comm, ChannelHandle channel, uint32_t* memNum,
                                    CommMem** remoteMems, char*** memTags);

#ifdef __cplusplus
}
#endif
