#include "support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

void check(bool holds, const char* what, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n  latest error: %s\n", file, line, what, aclGetRecentErrMsg());
  _Exit(EXIT_FAILURE);
}

void expect(int result, int wanted, const char* cause, const char* call, const char* file, int line) {
  if (result != wanted) fprintf(stderr, "got %d, not %d\n", result, wanted);
  check(result == wanted && strstr(aclGetRecentErrMsg(), cause) != NULL, call, file, line);
}

// To pass the root info on, rank 0 writes one datagram to `mail[0]` for each other rank.
static HcclComm join(Job job, uint32_t rank, const int mail[2]) {
  HcclComm comm = NULL;
  HcclCommConfig config;
  HcclCommConfigInit(&config);
  if (job.configure) job.configure(rank, &config);
  if (job.table) {
    OK(job.configure ? HcclCommInitClusterInfoConfig(job.table, rank, &config, &comm)
                     : HcclCommInitClusterInfo(job.table, rank, &comm));
    return comm;
  }
  HcclRootInfo root;
  if (rank == 0) {
    OK(HcclGetRootInfo(&root));
    for (uint32_t i = 1; i < job.size; ++i) CHECK(write(mail[0], &root, sizeof(root)) == sizeof(root));
  } else {
    CHECK(read(mail[1], &root, sizeof(root)) == sizeof(root));
  }
  OK(job.configure ? HcclCommInitRootInfoConfig(job.size, &root, rank, &config, &comm)
                   : HcclCommInitRootInfo(job.size, &root, rank, &comm));
  return comm;
}

void run_job(Job job, RankBody body) {
  int mail[2];
  CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, mail) == 0);
  for (uint32_t rank = 0; rank < job.size; ++rank) {
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0) continue;
    if (rank > 0) close(mail[0]);
    OK(aclrtSetDevice((int32_t)rank));
    Rank me = {.comm = join(job, rank, mail)};
    OK(HcclGetRankId(me.comm, &me.rank));
    OK(HcclGetRankSize(me.comm, &me.size));
    CHECK(me.rank == rank && me.size == job.size);
    OK(aclrtCreateStream(&me.stream));
    body(me);
    OK(aclrtDestroyStream(me.stream));
    OK(HcclCommDestroy(me.comm));
    exit(EXIT_SUCCESS);
  }
  close(mail[0]);
  close(mail[1]);
  uint32_t passed = 0;
  for (int status = 0; wait(&status) > 0;) passed += status == 0;
  CHECK(passed == job.size);
}

HcclComm join_alone(void) {
  int32_t device = 0;
  HcclComm comm = NULL;
  OK(HcclCommInitAll(1, &device, &comm));
  return comm;
}

Pair make_pair(void) {
  Pair pair;
  OK(HcclCommInitAll(2, (int32_t[]){5, 2}, pair.comms));
  for (int i = 0; i < 2; ++i) OK(aclrtCreateStream(&pair.streams[i]));
  return pair;
}

void end_pair(Pair pair) {
  for (int i = 0; i < 2; ++i) OK(aclrtDestroyStream(pair.streams[i]));
  for (int i = 0; i < 2; ++i) OK(HcclCommDestroy(pair.comms[i]));
}

HcclResult add(int32_t* value, HcclComm comm, aclrtStream stream) {
  return HcclAllReduce(value, value, 1, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM, comm, stream);
}

void expect_busy(aclrtStream stream) {
  FAILS(aclrtSynchronizeStreamWithTimeout(stream, 100), ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, "100 ms");
}

void set_variable(const char* name, const char* value) {
  CHECK((value ? setenv(name, value, 1) : unsetenv(name)) == 0);
}

HcclResult await_failure(HcclComm comm) {
  HcclResult error = HCCL_SUCCESS;
  for (int tries = 0; error == HCCL_SUCCESS && tries < 6000; ++tries) {
    nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    OK(HcclGetCommAsyncError(comm, &error));
  }
  return error;
}

int main(int argc, char** argv) {
  // Keep root infos on loopback, and set timeouts so that a hang becomes a failure.
  set_variable("HCCL_SOCKET_IFNAME", "=lo");
  set_variable("HCCL_IF_IP", NULL);
  set_variable("HCCL_CONNECT_TIMEOUT", "60");
  set_variable("HCCL_EXEC_TIMEOUT", "60");
  set_variable("TROUPE_TUNING", "off");
  const Case* chosen = cases;
  CHECK(argc == 2);
  while (chosen->name && strcmp(chosen->name, argv[1]) != 0) ++chosen;
  CHECK(chosen->name != NULL);
  chosen->run();
  return EXIT_SUCCESS;
}
