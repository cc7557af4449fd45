// The types with which a program of HCCL, Huawei's collective library, writes its own collectives.
// hccl/hccl_res.h creates the resources, and hcomm_primitives.h has the "primitives" (copies, reductions and
// signals) that use them. The layouts are HCCL's.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A connection to one peer, through which primitives reach that peer's memory.
typedef uint64_t ChannelHandle;
/// A queue that runs primitives in order, in the background.
typedef uint64_t ThreadHandle;

/// On Huawei's Ascend accelerators, the processor that runs a primitive. In Troupe, every engine is a host
/// thread.
typedef enum {
  COMM_ENGINE_RESERVED = -1,
  COMM_ENGINE_CPU = 0,
  COMM_ENGINE_CPU_TS = 1,
  COMM_ENGINE_AICPU = 2,
  COMM_ENGINE_AICPU_TS = 3,
  COMM_ENGINE_AIV = 4,
  COMM_ENGINE_CCU = 5
} CommEngine;

// Protocols and endpoints may be filled in, but are not read: Troupe picks each pair's transport.
typedef enum {
  COMM_PROTOCOL_RESERVED = -1,
  COMM_PROTOCOL_HCCS = 0,
  COMM_PROTOCOL_ROCE = 1,
  COMM_PROTOCOL_PCIE = 2,
  COMM_PROTOCOL_SIO = 3,
  COMM_PROTOCOL_UB_CTP = 4,
  COMM_PROTOCOL_UBC_TP = 5,
  COMM_PROTOCOL_UB_MEM = 6,
  COMM_PROTOCOL_UBOE = 7,
  COMM_PROTOCOL_HCCS_ONLY = 8,
  COMM_PROTOCOL_UB_RTP = 9
} CommProtocol;

typedef struct {
  CommProtocol protocol;
  uint32_t opaque[39];
} EndpointDesc;

typedef struct {
  uint32_t version;
  uint32_t magicWord;
  uint32_t size;
  uint32_t reserved;
} CommAbiHeader;

typedef enum { COMM_MEM_TYPE_INVALID = -1, COMM_MEM_TYPE_DEVICE = 0, COMM_MEM_TYPE_HOST = 1 } CommMemType;

typedef struct {
  CommMemType type;
  void* addr;
  uint64_t size;
} CommMem;

#ifdef __cplusplus
}
#endif
