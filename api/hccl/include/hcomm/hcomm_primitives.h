// The primitives from which a program of HCCL, Huawei's collective library, builds its own collectives:
// copies, reductions and notifies (counting semaphores). They are one-sided: the peer makes no matching call.
// A "thread" is a queue that runs primitives in order, and a "channel" is a connection to one peer.
// hccl/hccl_res.h creates both.
//
// Each call is queued on `thread`, and returns an HcclResult. A call blocks instead if `thread` is 0, or if
// it has no such parameter. `len` is in bytes, and `count` in elements. Timeouts are in seconds, and 0 means
// no limit.
#pragma once

#include <hcomm/hcomm_res_defs.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  HCOMM_DATA_TYPE_INT8 = 0,
  HCOMM_DATA_TYPE_INT16 = 1,
  HCOMM_DATA_TYPE_INT32 = 2,
  HCOMM_DATA_TYPE_FP16 = 3,
  HCOMM_DATA_TYPE_FP32 = 4,
  HCOMM_DATA_TYPE_INT64 = 5,
  HCOMM_DATA_TYPE_UINT64 = 6,
  HCOMM_DATA_TYPE_UINT8 = 7,
  HCOMM_DATA_TYPE_UINT16 = 8,
  HCOMM_DATA_TYPE_UINT32 = 9,
  HCOMM_DATA_TYPE_FP64 = 10,
  HCOMM_DATA_TYPE_BFP16 = 11,
  HCOMM_DATA_TYPE_INT128 = 12,
  HCOMM_DATA_TYPE_HIF8 = 14,
  HCOMM_DATA_TYPE_FP8E4M3 = 15,
  HCOMM_DATA_TYPE_FP8E5M2 = 16,
  HCOMM_DATA_TYPE_FP8E8M0 = 17,
  HCOMM_DATA_TYPE_RESERVED = 255
} HcommDataType;

typedef enum {
  HCOMM_REDUCE_SUM = 0,
  HCOMM_REDUCE_PROD = 1,
  HCOMM_REDUCE_MAX = 2,
  HCOMM_REDUCE_MIN = 3,
  HCOMM_REDUCE_RESERVED = 255
} HcommReduceOp;

// Although these are named "Local", either `dst` or `src` may be a peer's address. Concurrent reductions into
// one place are safe.
int32_t HcommLocalCopyOnThread(ThreadHandle thread, void* dst, const void* src, uint64_t len);
int32_t HcommLocalReduceOnThread(ThreadHandle thread, void* dst, const void* src, uint64_t count,
                                 HcommDataType dataType, HcommReduceOp reduceOp);

// `dst` must be an address in the memory of the channel's peer, from HcclChannelGetHcclBuffer or
// HcclSymWinGetPeerPointer. The WithNotify forms then add one to the peer's notify `remoteNotifyIdx`.
int32_t HcommWriteOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                           uint64_t len);
int32_t HcommWriteReduceOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                                 uint64_t count, HcommDataType dataType, HcommReduceOp reduceOp);
int32_t HcommWriteWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                                     uint64_t len, uint32_t remoteNotifyIdx);
int32_t HcommWriteReduceWithNotifyOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                           const void* src, uint64_t count, HcommDataType dataType,
                                           HcommReduceOp reduceOp, uint32_t remoteNotifyIdx);

// In these, `src` must be an address in the memory of the channel's peer.
int32_t HcommReadOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                          uint64_t len);
int32_t HcommReadReduceOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                                uint64_t count, HcommDataType dataType, HcommReduceOp reduceOp);

// Each record adds one to a notify, and each wait takes one. The Channel forms signal between the two ends of
// a channel. The Thread forms signal between two threads of one rank.
int32_t HcommChannelNotifyRecordOnThread(ThreadHandle thread, ChannelHandle channel,
                                         uint32_t remoteNotifyIdx);
int32_t HcommChannelNotifyWaitOnThread(ThreadHandle thread, ChannelHandle channel, uint32_t localNotifyIdx,
                                       uint32_t timeout);
int32_t HcommChannelNotifyRecord(ChannelHandle channel, uint32_t remoteNotifyIdx);
int32_t HcommChannelNotifyWait(ChannelHandle channel, uint32_t localNotifyIdx, uint32_t timeout);
int32_t HcommThreadNotifyRecordOnThread(ThreadHandle thread, ThreadHandle dstThread, uint32_t dstNotifyIdx);
int32_t HcommThreadNotifyWaitOnThread(ThreadHandle thread, uint32_t notifyIdx, uint32_t timeout);

// Each primitive completes before its thread begins the next. So these non-blocking (Nbi) forms do the same
// as the forms above.
int32_t HcommWriteNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                              uint64_t len);
int32_t HcommWriteNbi(ChannelHandle channel, void* dst, const void* src, uint64_t len);
int32_t HcommWriteWithNotifyNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst,
                                        const void* src, uint64_t len, uint32_t remoteNotifyIdx);
int32_t HcommWriteWithNotifyNbi(ChannelHandle channel, void* dst, const void* src, uint64_t len,
                                uint32_t remoteNotifyIdx);
int32_t HcommReadNbiOnThread(ThreadHandle thread, ChannelHandle channel, void* dst, const void* src,
                             uint64_t len);
int32_t HcommReadNbi(ChannelHandle channel, void* dst, const void* src, uint64_t len);

// For the same reason, fences and batch modes have nothing to do. These only check their arguments.
int32_t HcommFenceOnThread(ThreadHandle thread);
int32_t HcommChannelFenceOnThread(ThreadHandle thread, ChannelHandle channel);
int32_t HcommChannelFence(ChannelHandle channel);
int32_t HcommBatchModeStart(const char* batchTag);
int32_t HcommBatchModeEnd(const char* batchTag);

// These return HCCL_E_NOT_SUPPORT.
int32_t HcommAclrtNotifyRecordOnThread(ThreadHandle thread, uint64_t dstNotifyId);
int32_t HcommAclrtNotifyWaitOnThread(ThreadHandle thread, uint64_t notifyId, uint32_t timeout);

#ifdef __cplusplus
}
#endif
