// Part of Troupe's implementation of HCCL, Huawei's collective library. A symmetric window is memory of the
// same size that every rank has registered with HcclCommSymWinRegister, so that the other ranks can access
// it.
#pragma once

#include <hccl/hccl_comm.h>

#ifdef __cplusplus
extern "C" {
#endif

/// Sets `*ptr` to the address `offset` bytes into `peerRank`'s part of the window. Another rank's address is
/// only a stand-in, for the calls in hcomm/hcomm_primitives.h: a load or a store faults.
HcclResult HcclSymWinGetPeerPointer(HcclCommSymWindow winHandle, size_t offset, uint32_t peerRank,
                                    void** ptr);

#ifdef __cplusplus
}
#endif
