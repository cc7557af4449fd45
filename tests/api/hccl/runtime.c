// What the runtime reports about its devices, and the calls that it declares but does not support.
#include <acl/acl_prof.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

static const int not_supported = ACL_ERROR_RT_FEATURE_NOT_SUPPORT;

static void the_chip_is_no_ascend(void) { CHECK(strcmp(aclrtGetSocName(), "TroupeHost") == 0); }

static void memory_is_the_hosts(void) {
  const size_t installed = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
  const aclrtMemAttr kinds[] = {ACL_HBM_MEM, ACL_HBM_MEM_HUGE, ACL_DDR_MEM_HUGE};
  size_t available = 0;
  size_t total = 0;
  for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); ++i) {
    available = total = 0;
    OK(aclrtGetMemInfo(kinds[i], &available, &total));
    // A container may show less in /proc/meminfo than is installed.
    CHECK(available > 16U << 20 && available <= total && total <= installed);
  }
  FAILS(aclrtGetMemInfo(ACL_HBM_MEM, NULL, &total), ACL_ERROR_INVALID_PARAM, "freeBytes is null");
  FAILS(aclrtGetMemInfo(ACL_HBM_MEM, &available, NULL), ACL_ERROR_INVALID_PARAM, "totalBytes is null");
}

static void overflow_a_sum(Rank me) {
  const uint16_t largest_fp16 = 0x7bff;
  const uint16_t infinite_fp16 = 0x7c00;
  uint16_t value = largest_fp16;
  OK(aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_INFNAN));
  OK(HcclAllReduce(&value, &value, 1, HCCL_DATA_TYPE_FP16, HCCL_REDUCE_SUM, me.comm, NULL));
  CHECK(value == infinite_fp16);
}

static void floats_overflow_to_infinity(void) {
  FAILS(aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_SATURATION), not_supported, "does not support saturation");
  FAILS(aclrtSetDeviceSatMode(ACL_RT_OVERFLOW_MODE_UNDEF), ACL_ERROR_INVALID_PARAM, "mode is 2");
  run_job((Job){.size = 2}, overflow_a_sum);
}

/// The message must name the call, and then the feature.
#define UNSUPPORTED(feature, call, ...) \
  FAILS(call(__VA_ARGS__), not_supported, #call ": Troupe's HCCL API does not support " feature)

static void virtual_memory_is_not_supported(void) {
  aclrtPhysicalMemProp properties = {.handleType = ACL_MEM_HANDLE_TYPE_NONE,
                                     .allocationType = ACL_MEM_ALLOCATION_TYPE_PINNED,
                                     .memAttr = ACL_HBM_MEM_HUGE,
                                     .location = {.id = 0, .type = ACL_MEM_LOCATION_TYPE_DEVICE}};
  const aclrtMemGranularityOptions options[] = {ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM,
                                                ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED};
  size_t size = 2U << 20;
  void* address = NULL;
  aclrtDrvMemHandle handle = NULL;
  for (int i = 0; i < 2; ++i)
    UNSUPPORTED("virtual memory", aclrtMemGetAllocationGranularity, &properties, options[i], &size);
  UNSUPPORTED("virtual memory", aclrtReserveMemAddress, &address, size, 0, NULL, 0);
  UNSUPPORTED("virtual memory", aclrtMallocPhysical, &handle, size, &properties, 0);
  UNSUPPORTED("virtual memory", aclrtMapMem, address, size, 0, handle, 0);
  UNSUPPORTED("virtual memory", aclrtUnmapMem, address);
  UNSUPPORTED("virtual memory", aclrtFreePhysical, handle);
  UNSUPPORTED("virtual memory", aclrtReleaseMemAddress, address);
  CHECK(ACL_ERROR_RT_FEATURE_NOT_SUPPORT == 207000 && ACL_ERROR_RT_MEMORY_ALLOCATION == 207001);
}

static void the_profiler_is_not_supported(void) {
  const uint64_t everything = ACL_PROF_ACL_API | ACL_PROF_TASK_TIME | ACL_PROF_AICORE_METRICS |
                              ACL_PROF_AICPU | ACL_PROF_HCCL_TRACE | ACL_PROF_MSPROFTX | ACL_PROF_RUNTIME_API;
  uint32_t device = 0;
  UNSUPPORTED("the Ascend profiler", aclprofInit, ".", 1);
  aclprofConfig* const config =
      aclprofCreateConfig(&device, 1, ACL_AICORE_PIPE_UTILIZATION, NULL, everything);
  CHECK(config == NULL && strstr(aclGetRecentErrMsg(), "aclprofCreateConfig: ") != NULL);
  UNSUPPORTED("the Ascend profiler", aclprofStart, config);
  UNSUPPORTED("the Ascend profiler", aclprofStop, config);
  UNSUPPORTED("the Ascend profiler", aclprofDestroyConfig, config);
  FAILS(aclprofFinalize(), not_supported, "aclprofFinalize: ");
}

const Case cases[] = {CASE(the_chip_is_no_ascend),         CASE(memory_is_the_hosts),
                      CASE(floats_overflow_to_infinity),   CASE(virtual_memory_is_not_supported),
                      CASE(the_profiler_is_not_supported), {0}};
