// Troupe's stand-in for ACL, the runtime of Huawei's Ascend accelerators. It has enough of ACL for programs
// that use the HCCL collective library to run on host memory, with no accelerator.
#pragma once

#include <acl/acl_rt.h>

#ifdef __cplusplus
extern "C" {
#endif

// These two do nothing, and `configPath` is not read.
aclError aclInit(const char* configPath);
aclError aclFinalize(void);

/// Returns the message of this thread's latest failed acl, Hccl or Hcomm call, or "". The text is valid until
/// another call fails.
const char* aclGetRecentErrMsg(void);

#ifdef __cplusplus
}
#endif
