// Addresses in a symmetric window, which is memory that every rank registered with HcclCommSymWinRegister.
#pragma once

#include <hccl/hccl_comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Returns the address of `offset` bytes into `peerRank`'s part of the window. Pass another rank's address
/// only to the Hcomm primitives: a load or a store faults.
HcclResult HcclSymWinGetPeerPointer(HcclCommSymWindow winHandle, size_t offset, uint32_t peerRank,
                                    void** ptr);

#ifdef __cplusplus
}
#endif
