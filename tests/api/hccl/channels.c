// Collectives that a program builds for itself from HCCL's one-sided channels.
#include <hccl/hccl_res.h>
#include <hccl/hccl_sym_win.h>
#include <hccl/hcomm_primitives.h>
#include <string.h>

#include "support.h"

enum { ranks = 4, peers = ranks - 1, mebibyte = 1 << 20, patience = 60 };
enum { ready, written, notifies };
static const CommEngine engine = COMM_ENGINE_CPU_TS;
static const HcommDataType int32 = HCOMM_DATA_TYPE_INT32;

// Entry i is for the rank that is i + 1 ahead.
typedef struct {
  ThreadHandle main;
  ThreadHandle helpers[peers];
  ChannelHandle channels[peers];
  char* theirs[peers];
  char* own;
} Mesh;

static Mesh connect_all(Rank me) {
  Mesh mesh;
  HcclChannelDesc wanted[peers];
  OK(HcclChannelDescInit(wanted, peers));
  for (uint32_t i = 0; i + 1 < me.size; ++i) {
    wanted[i].remoteRank = (me.rank + i + 1) % me.size;
    wanted[i].channelProtocol = COMM_PROTOCOL_HCCS;
    wanted[i].notifyNum = notifies;
  }
  OK(HcclChannelAcquire(me.comm, engine, wanted, me.size - 1, mesh.channels));
  OK(HcclThreadAcquireWithStream(me.comm, engine, me.stream, peers, &mesh.main));
  OK(HcclThreadAcquire(me.comm, engine, peers, 1, mesh.helpers));
  void* buffer = NULL;
  uint64_t size = 0;
  for (uint32_t i = 0; i < me.size; ++i) {
    const bool own = i + 1 == me.size;
    OK(own ? HcclGetHcclBuffer(me.comm, &buffer, &size)
           : HcclChannelGetHcclBuffer(me.comm, mesh.channels[i], &buffer, &size));
    CHECK(size == mebibyte);
    *(own ? &mesh.own : &mesh.theirs[i]) = buffer;
  }
  return mesh;
}

static void run_with_small_buffers(uint32_t size, RankBody body) {
  set_variable("HCCL_BUFFSIZE", "1");
  run_job((Job){.size = size}, body);
}

// Each round fills the buffers once. A helper thread serves each peer, by writing to it or reading from it.
static void all_gather(Rank me, const Mesh* mesh, const char* in, char* out, size_t bytes, bool by_reading) {
  const size_t slot = mebibyte / ranks;
  for (size_t done = 0; done < bytes; done += slot) {
    const size_t now = bytes - done < slot ? bytes - done : slot;
    OK(HcommLocalCopyOnThread(mesh->main, mesh->own + slot * me.rank, in + done, now));
    for (uint32_t i = 0; i < peers; ++i) {
      const ThreadHandle helper = mesh->helpers[i];
      const ChannelHandle channel = mesh->channels[i];
      const size_t at = slot * (by_reading ? (me.rank + i + 1) % ranks : me.rank);
      OK(HcommThreadNotifyRecordOnThread(mesh->main, helper, 0));
      OK(HcommThreadNotifyWaitOnThread(helper, 0, patience));
      OK(HcommChannelNotifyRecordOnThread(helper, channel, ready));
      OK(HcommChannelNotifyWaitOnThread(helper, channel, ready, patience));
      if (by_reading) {
        OK(HcommReadOnThread(helper, channel, mesh->own + at, mesh->theirs[i] + at, now));
        OK(HcommChannelNotifyRecordOnThread(helper, channel, written));
      } else {
        OK(HcommWriteWithNotifyOnThread(helper, channel, mesh->theirs[i] + at, mesh->own + at, now, written));
      }
      OK(HcommChannelNotifyWaitOnThread(helper, channel, written, patience));
      OK(HcommThreadNotifyRecordOnThread(helper, mesh->main, i));
    }
    for (uint32_t i = 0; i < peers; ++i) OK(HcommThreadNotifyWaitOnThread(mesh->main, i, patience));
    for (size_t from = 0; from < ranks; ++from)
      OK(HcommLocalCopyOnThread(mesh->main, out + bytes * from + done, mesh->own + slot * from, now));
  }
}

static void gather_both_ways(Rank me) {
  enum { count = 150001 };
  static uint32_t in[count];
  static uint32_t out[ranks * count];
  const Mesh mesh = connect_all(me);
  for (uint32_t way = 0; way < 2; ++way) {
    for (uint32_t i = 0; i < count; ++i) in[i] = me.rank * count + i + way;
    all_gather(me, &mesh, (const char*)in, (char*)out, sizeof(in), way == 1);
    OK(aclrtSynchronizeStream(me.stream));
    for (uint32_t i = 0; i < ranks * count; ++i) CHECK(out[i] == i + way);
  }
  const Mesh again = connect_all(me);
  CHECK(again.main == mesh.main && memcmp(again.channels, mesh.channels, sizeof(mesh.channels)) == 0);
}

static void own_all_gather(void) { run_with_small_buffers(ranks, gather_both_ways); }

static void own_all_gather_over_tcp(void) {
  set_variable("TROUPE_TRANSPORT", "tcp");
  own_all_gather();
}

// Every rank adds to the same elements of every buffer, including its own, with no synchronisation.
static void reduce_at_once(Rank me) {
  enum { count = 9000, rounds = 10 };
  static int32_t addends[count];
  const Mesh mesh = connect_all(me);
  for (int i = 0; i < count; ++i) addends[i] = i + (int32_t)me.rank;
  for (int round = 0; round < rounds; ++round) {
    for (int i = 0; i < peers; ++i)
      OK(HcommWriteReduceWithNotifyOnThread(mesh.helpers[i], mesh.channels[i], mesh.theirs[i], addends, count,
                                            int32, HCOMM_REDUCE_SUM, written));
    OK(HcommLocalReduceOnThread(mesh.main, mesh.own, addends, count, int32, HCOMM_REDUCE_SUM));
  }
  for (int i = 0; i < rounds * peers; ++i)
    OK(HcommChannelNotifyWaitOnThread(mesh.main, mesh.channels[i % peers], written, patience));
  OK(HcclBarrier(me.comm, me.stream));
  OK(aclrtSynchronizeStream(me.stream));
  for (int i = 0; i < count; ++i) CHECK(((int32_t*)mesh.own)[i] == rounds * (ranks * i + 6));

  int32_t product = 3;
  OK(HcommReadReduceOnThread(0, mesh.channels[0], &product, mesh.theirs[0], 1, int32, HCOMM_REDUCE_PROD));
  CHECK(product == 3 * rounds * 6);
  OK(HcclBarrier(me.comm, NULL));
}

static void reductions_into_one_place(void) { run_with_small_buffers(ranks, reduce_at_once); }

static void use_a_window(Rank me) {
  const Mesh mesh = connect_all(me);
  const ChannelHandle channel = mesh.channels[0];
  const int32_t own = (int32_t)me.rank;
  int32_t cells[4] = {10 + own, 0, 5, 0};
  HcclCommSymWindow window = NULL;
  HcclCommSymWindow found = NULL;
  size_t offset = 0;
  FAILS(HcclCommSymWinRegister(me.comm, cells, 4 + 4 * me.rank, &window, HCCL_WIN_COLL_SYMMETRIC),
        HCCL_E_PARA, "on rank");
  OK(HcclCommSymWinRegister(me.comm, cells, sizeof(cells), &window, HCCL_WIN_COLL_SYMMETRIC));
  OK(HcclCommSymWinGet(me.comm, &cells[1], 12, &found, &offset));
  CHECK(found == window && offset == 4);
  FAILS(HcclCommSymWinGet(me.comm, &cells[1], 13, &found, &offset), HCCL_E_NOT_FOUND, "no window");

  void* address = NULL;
  OK(HcclSymWinGetPeerPointer(window, 4, me.rank, &address));
  CHECK(address == &cells[1]);
  FAILS(HcclSymWinGetPeerPointer(window, sizeof(cells), 0, &address), HCCL_E_PARA, "offset");
  OK(HcclSymWinGetPeerPointer(window, 0, 1 - me.rank, &address));
  int32_t* const theirs = address;
  int32_t got = 0;
  OK(HcommReadNbi(channel, &got, theirs, 4));
  CHECK(got == 11 - own);
  OK(HcommLocalCopyOnThread(mesh.main, theirs + 1, cells, 4));
  OK(HcommWriteReduceOnThread(mesh.main, channel, theirs + 2, cells, 1, int32, HCOMM_REDUCE_SUM));
  OK(HcommChannelFenceOnThread(mesh.main, channel));
  OK(aclrtSynchronizeStream(me.stream));
  OK(HcommWriteWithNotifyNbi(channel, theirs + 3, &own, 4, written));
  OK(HcommChannelNotifyWait(channel, written, patience));
  CHECK(cells[1] == 11 - own && cells[2] == 16 - own && cells[3] == 1 - own);
  FAILS(HcommWriteNbi(channel, theirs + 3, cells, 5), HCCL_E_PARA, "which has 16");

  if (me.rank == 1) {
    OK(HcclCommSymWinDeregister(window));
    FAILS(HcclCommSymWinDeregister(window), HCCL_E_PARA, "destroyed");
    OK(HcommChannelNotifyRecord(channel, ready));
    FAILS(await_failure(me.comm), HCCL_E_PARA, "rank 0 used a window that had been deregistered");
    CHECK(cells[0] == 11);
  } else {
    OK(HcommChannelNotifyWait(channel, ready, patience));
    FAILS(HcommWriteNbi(channel, theirs, cells, 4), HCCL_E_REMOTE, "rank 1");
  }
}

static void symmetric_windows(void) { run_with_small_buffers(2, use_a_window); }

static void misuse(Rank me) {
  const Mesh mesh = connect_all(me);
  const ChannelHandle channel = mesh.channels[0];
  char* const theirs = mesh.theirs[0];
  FAILS(HcommWriteOnThread(mesh.main, channel, mesh.own, theirs, 1), HCCL_E_PARA, "dst is not in");
  FAILS(HcommReadOnThread(mesh.main, channel, mesh.own, mesh.theirs[1], 1), HCCL_E_PARA,
        "the channel's peer");
  FAILS(HcommWriteOnThread(mesh.main, channel, theirs + mebibyte, mesh.own, 1), HCCL_E_PARA,
        "which has 1048576");
  FAILS(HcommWriteOnThread(mesh.main, channel, theirs, mesh.own, UINT64_MAX), HCCL_E_PARA, "any memory");
  FAILS(HcommWriteOnThread(mesh.main, channel, theirs, NULL, 1), HCCL_E_PTR, "src");
  FAILS(HcommWriteOnThread(mesh.main, 0, theirs, mesh.own, 1), HCCL_E_PTR, "channel");
  FAILS(HcommWriteOnThread(channel, mesh.main, theirs, mesh.own, 1), HCCL_E_PARA, "thread");
  FAILS(HcommLocalCopyOnThread(mesh.main, theirs, mesh.theirs[1], 1), HCCL_E_PARA, "both");
  FAILS(HcommWriteReduceOnThread(mesh.main, channel, theirs + 1, mesh.own, 1, int32, HCOMM_REDUCE_SUM),
        HCCL_E_PARA, "aligned");
  FAILS(HcommWriteWithNotifyOnThread(mesh.main, channel, theirs, "x", 1, notifies), HCCL_E_PARA,
        "index is 2");
  FAILS(HcommThreadNotifyRecordOnThread(mesh.main, mesh.helpers[0], 1), HCCL_E_PARA, "index is 1");
  FAILS(HcclBroadcast(theirs, 1, HCCL_DATA_TYPE_INT8, 0, me.comm, NULL), HCCL_E_PARA, "another rank's");

  HcclChannelDesc wanted = {.remoteRank = me.rank};
  ChannelHandle made = 0;
  FAILS(HcclChannelAcquire(me.comm, engine, &wanted, 1, &made), HCCL_E_PARA, "HcclChannelDescInit");
  OK(HcclChannelDescInit(&wanted, 1));
  FAILS(HcclChannelAcquire(me.comm, engine, &wanted, 1, &made), HCCL_E_PARA, "remoteRank");
  FAILS(HcclChannelAcquire(me.comm, COMM_ENGINE_RESERVED, &wanted, 1, &made), HCCL_E_PARA, "engine is -1");
  wanted.memHandleNum = 1;
  FAILS(HcclChannelAcquire(me.comm, engine, &wanted, 1, &made), HCCL_E_NOT_SUPPORT, "memHandles");

  const HcclComm other = join_alone();
  ThreadHandle stranger = 0;
  OK(HcclThreadAcquire(other, engine, 1, 0, &stranger));
  FAILS(HcommChannelNotifyRecordOnThread(stranger, channel, ready), HCCL_E_PARA, "another communicator's");
  OK(HcclCommDestroy(other));
  FAILS(HcommFenceOnThread(stranger), HCCL_E_PARA, "destroyed");

  OK(HcclBarrier(me.comm, me.stream));
  OK(aclrtSynchronizeStream(me.stream));
  CHECK(mesh.own[0] == 0);
}

static void bad_arguments_queue_nothing(void) { run_with_small_buffers(3, misuse); }

// Rank 0's helper thread waits for a notify that never comes, and its stream waits for the helper with no
// timeout.
static void wait_in_vain(Rank me) {
  const Mesh mesh = connect_all(me);
  if (me.rank == 1) {
    OK(HcommChannelNotifyRecord(mesh.channels[0], ready));
    FAILS(await_failure(me.comm), HCCL_E_REMOTE, "rank 0");
    return;
  }
  OK(HcommChannelNotifyWait(mesh.channels[0], ready, patience));
  OK(HcommChannelNotifyWaitOnThread(mesh.helpers[0], mesh.channels[0], written, 1));
  OK(HcommThreadNotifyRecordOnThread(mesh.helpers[0], mesh.main, 0));
  OK(HcommThreadNotifyWaitOnThread(mesh.main, 0, 0));
  FAILS(aclrtSynchronizeStream(me.stream), ACL_ERROR_RT_FAILURE, "rank 1 did not record notify 1 within 1 s");
}

static void a_helpers_timeout_reaches_the_stream(void) { run_with_small_buffers(2, wait_in_vain); }

static void contexts(void) {
  const HcclComm comm = join_alone();
  void* made = NULL;
  void* found = NULL;
  uint64_t size = 0;
  OK(HcclEngineCtxCreate(comm, "plan", engine, 5, &made));
  FAILS(HcclEngineCtxCreate(comm, "plan", engine, 5, &found), HCCL_E_PARA, "already");
  FAILS(HcclEngineCtxGet(comm, "plan", COMM_ENGINE_AIV, &found, &size), HCCL_E_NOT_FOUND, "plan");
  OK(HcclEngineCtxCopy(comm, engine, "plan", "abc", 3, 1));
  FAILS(HcclEngineCtxCopy(comm, engine, "plan", "abc", 3, 3), HCCL_E_PARA, "size is 3");
  OK(HcclEngineCtxGet(comm, "plan", engine, &found, &size));
  CHECK(found == made && size == 5 && memcmp(found, "\0abc", 5) == 0);
  OK(HcclEngineCtxDestroy(comm, "plan", engine));
  FAILS(HcclEngineCtxDestroy(comm, "plan", engine), HCCL_E_NOT_FOUND, "plan");
  OK(HcclCommDestroy(comm));
}

const Case cases[] = {CASE(own_all_gather),
                      CASE(own_all_gather_over_tcp),
                      CASE(reductions_into_one_place),
                      CASE(symmetric_windows),
                      CASE(bad_arguments_queue_nothing),
                      CASE(a_helpers_timeout_reaches_the_stream),
                      CASE(contexts),
                      {0}};
