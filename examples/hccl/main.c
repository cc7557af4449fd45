// An all-reduce through the HCCL C API, written as it would be for Ascend devices. There is one thread for
// each device, and all threads join through the same HcclRootInfo.
#include <hccl/hccl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { max_devices = 8, count = 4 };

typedef struct {
  const HcclRootInfo* root;
  uint32_t rank;
  uint32_t size;
  float values[count];
} Worker;

// Both the ACL and the HCCL functions return 0 for success.
static void check(int result) {
  if (result == 0) return;
  fprintf(stderr, "%s\n", aclGetRecentErrMsg());
  _Exit(EXIT_FAILURE);
}

static void* work(void* argument) {
  Worker* worker = argument;
  const size_t bytes = sizeof(worker->values);
  HcclComm comm = NULL;
  aclrtStream stream = NULL;
  void* buffer = NULL;
  check(aclrtSetDevice((int32_t)worker->rank));
  check(HcclCommInitRootInfo(worker->size, worker->root, worker->rank, &comm));
  check(aclrtCreateStream(&stream));
  check(aclrtMalloc(&buffer, bytes, ACL_MEM_MALLOC_HUGE_FIRST));

  for (uint32_t i = 0; i < count; ++i) worker->values[i] = (float)(worker->rank + i);
  // The next three calls return at once, and the stream runs them in order.
  check(aclrtMemcpyAsync(buffer, bytes, worker->values, bytes, ACL_MEMCPY_HOST_TO_DEVICE, stream));
  check(HcclAllReduce(buffer, buffer, count, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream));
  check(aclrtMemcpyAsync(worker->values, bytes, buffer, bytes, ACL_MEMCPY_DEVICE_TO_HOST, stream));
  check(aclrtSynchronizeStream(stream));

  check(HcclCommDestroy(comm));
  check(aclrtFree(buffer));
  check(aclrtDestroyStream(stream));
  return NULL;
}

int main(void) {
  uint32_t size = 0;
  HcclRootInfo root;
  check(aclInit(NULL));
  check(aclrtGetDeviceCount(&size));
  if (size > max_devices) size = max_devices;
  check(HcclGetRootInfo(&root));

  Worker workers[max_devices];
  pthread_t threads[max_devices];
  for (uint32_t rank = 0; rank < size; ++rank) {
    workers[rank] = (Worker){.root = &root, .rank = rank, .size = size};
    if (pthread_create(&threads[rank], NULL, work, &workers[rank]) == 0) continue;
    fputs("cannot start a thread\n", stderr);
    _Exit(EXIT_FAILURE);
  }
  for (uint32_t rank = 0; rank < size; ++rank) {
    pthread_join(threads[rank], NULL);
    printf("rank %u:", rank);
    for (int i = 0; i < count; ++i) printf(" %g", workers[rank].values[i]);
    putchar('\n');
  }
  check(aclFinalize());
  return EXIT_SUCCESS;
}
