// Troupe's stand-in for the Ascend runtime: enough of it to run communication code on host memory.
#pragma once

#include <acl/acl_rt.h>

#ifdef __cplusplus
extern "C" {
#endif

// Neither has anything to do, so `configPath` is not read.
aclError aclInit(const char* configPath);
aclError aclFinalize(void);

/// Why this thread's latest failed acl, Hccl or Hcomm call failed, or "". The text lasts until another fails.
const char* aclGetRecentErrMsg(void);

#ifdef __cplusplus
}
#endif
