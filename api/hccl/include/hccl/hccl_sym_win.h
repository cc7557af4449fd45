// Addresses in symmetric windows.
#pragma once

#include <hccl/hccl_comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Another rank's address is for the Hcomm primitives alone: a load or a store there faults.
HcclResult HcclSymWinGetPeerPointer(HcclCommSymWindow winHandle, size_t offset, uint32_t peerRank,
                                    void** ptr);

#ifdef __cplusplus
}
#endif
