// What a program acquires to write operations of its own. All of it lasts as long as the communicator.
#pragma once

#include <acl/acl_rt.h>
#include <hccl/hccl_types.h>
#include <hcomm/hcomm_res_defs.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void* HcclMemHandle;

/// Start from HcclChannelDescInit, and set `remoteRank` and `notifyNum`.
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

/// It starts zeroed, and no built-in operation touches it.
HcclResult HcclGetHcclBuffer(HcclComm comm, void** buffer, uint64_t* size);

/// Waits for each peer to acquire its end. A call's nth descriptor for one peer and engine always gives the
/// same channel.
HcclResult HcclChannelAcquire(HcclComm comm, CommEngine engine, const HcclChannelDesc* channelDescs,
                              uint32_t channelNum, ChannelHandle* channels);
/// The peer's buffer. The address is for the Hcomm primitives alone: a load or a store there faults.
HcclResult HcclChannelGetHcclBuffer(HcclComm comm, ChannelHandle channel, void** buffer, uint64_t* size);

/// New threads, each with a stream of its own.
HcclResult HcclThreadAcquire(HcclComm comm, CommEngine engine, uint32_t threadNum,
                             uint32_t notifyNumPerThread, ThreadHandle* threads);
/// The thread that runs its work on `stream`.
HcclResult HcclThreadAcquireWithStream(HcclComm comm, CommEngine engine, aclrtStream stream,
                                       uint32_t notifyNum, ThreadHandle* thread);

// Zeroed memory that is kept under a tag and an engine.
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
