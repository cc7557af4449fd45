// Communicators, streams and groups. Some tests make two ranks' calls from one thread, to control their
// order.
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

static const HcclDataType int32 = HCCL_DATA_TYPE_INT32;

static void a_stream_runs_in_order(void) {
  const Pair pair = make_pair();
  int32_t values[2] = {1, 2};
  int32_t copy = 0;
  OK(add(&values[0], pair.comms[0], pair.streams[0]));
  OK(aclrtMemcpyAsync(&copy, 4, &values[0], 4, ACL_MEMCPY_DEVICE_TO_HOST, pair.streams[0]));
  OK(aclrtMemsetAsync(&values[0], 4, 1, 4, pair.streams[0]));
  OK(add(&values[0], pair.comms[0], pair.streams[0]));
  expect_busy(pair.streams[0]);
  OK(add(&values[1], pair.comms[1], NULL));
  CHECK(values[1] == 3);
  OK(add(&values[1], pair.comms[1], pair.streams[1]));
  OK(aclrtSynchronizeDevice());
  CHECK(copy == 3 && values[0] == 0x01010104 && values[1] == 0x01010104);
  end_pair(pair);
}

static void a_send_waits_for_its_receive(void) {
  const Pair pair = make_pair();
  int32_t values[2] = {7, 0};
  OK(HcclSend(&values[0], 1, int32, 1, pair.comms[0], pair.streams[0]));
  expect_busy(pair.streams[0]);
  OK(HcclRecv(&values[1], 1, int32, 0, pair.comms[1], NULL));
  CHECK(values[1] == 7);
  end_pair(pair);
}

// Rank 0's first collective is stuck behind a receive, and its second is on an idle stream.
static void collectives_keep_their_order_across_streams(void) {
  const Pair pair = make_pair();
  aclrtStream idle = NULL;
  int32_t values[4] = {1, 10, 100, 1000};
  OK(aclrtCreateStream(&idle));
  OK(HcclRecv(NULL, 0, int32, 1, pair.comms[0], pair.streams[0]));
  OK(add(&values[0], pair.comms[0], pair.streams[0]));
  OK(add(&values[1], pair.comms[0], idle));
  expect_busy(idle);
  OK(HcclSend(NULL, 0, int32, 0, pair.comms[1], NULL));
  OK(add(&values[2], pair.comms[1], NULL));
  OK(add(&values[3], pair.comms[1], NULL));
  OK(aclrtDestroyStream(idle));
  end_pair(pair);
  CHECK(values[0] == 101 && values[1] == 1010);
}

// Each rank in turn has its first transfer stuck behind a barrier, and its second on an idle stream.
static void transfers_keep_their_order_across_streams(void) {
  const Pair pair = make_pair();
  aclrtStream idle = NULL;
  OK(aclrtCreateStream(&idle));
  for (uint32_t stuck = 0; stuck < 2; ++stuck) {
    const uint32_t other = 1 - stuck;
    int32_t values[2][2] = {{1, 2}, {0, 0}};
    HcclResult (*const transfer[])(void*, uint64_t, HcclDataType, uint32_t, HcclComm, aclrtStream) = {
        HcclSend, HcclRecv};
    OK(HcclBarrier(pair.comms[stuck], pair.streams[stuck]));
    for (int i = 0; i < 2; ++i) {
      OK(transfer[stuck](&values[stuck][i], 1, int32, other, pair.comms[stuck],
                         i == 0 ? pair.streams[stuck] : idle));
      OK(transfer[other](&values[other][i], 1, int32, stuck, pair.comms[other], pair.streams[other]));
    }
    expect_busy(idle);
    OK(HcclBarrier(pair.comms[other], NULL));
    OK(aclrtSynchronizeDevice());
    CHECK(values[1][0] == 1 && values[1][1] == 2);
  }
  OK(aclrtDestroyStream(idle));
  end_pair(pair);
}

// Each rank makes its call only after the previous rank has destroyed its communicator.
static void destroying_waits_for_no_other_rank(void) {
  const char* const transports[] = {"shm", "tcp"};
  for (int i = 0; i < 2; ++i) {
    HcclComm comms[3];
    set_variable("TROUPE_TRANSPORT", transports[i]);
    set_variable("TROUPE_ALGORITHM", "broadcast=star");
    OK(HcclCommInitAll(3, (int32_t[]){0, 1, 2}, comms));
    for (int rank = 0; rank < 3; ++rank) {
      int32_t value = 7 + rank;
      OK(HcclBroadcast(&value, 1, int32, 0, comms[rank], NULL));
      OK(HcclCommDestroy(comms[rank]));
      CHECK(value == 7);
    }
  }
}

static void destroying_waits_for_streams(void) {
  const Pair pair = make_pair();
  int32_t values[2] = {0, 1};
  for (int i = 0; i < 40; ++i) OK(add(&values[i / 20], pair.comms[i / 20], pair.streams[i / 20]));
  for (int i = 0; i < 2; ++i) {
    OK(HcclCommDestroy(pair.comms[i]));
    CHECK(values[i] == 1 << 19);
    FAILS(HcclCommDestroy(pair.comms[i]), HCCL_E_PARA, "destroyed");
    OK(aclrtDestroyStream(pair.streams[i]));
  }
}

static void one_thread_drives_every_rank_in_groups(void) {
  HcclRootInfo root;
  HcclComm comms[3];
  int32_t values[3] = {1, 2, 3};
  bool grouped = false;
  OK(HcclGetRootInfo(&root));
  OK(HcclGroupStart());
  for (uint32_t rank = 0; rank < 3; ++rank) OK(HcclCommInitRootInfo(3, &root, rank, &comms[rank]));
  OK(HcclGroupEnd());

  OK(HcclGroupStart());
  OK(HcclGroupStart());
  for (int i = 0; i < 6; ++i) OK(add(&values[i / 2], comms[i / 2], NULL));
  OK(HcclGroupEnd());
  OK(HcclGroupStatusGet(&grouped));
  CHECK(grouped && values[0] == 1);
  for (int rank = 0; rank < 3; ++rank) OK(HcclCommDestroy(comms[rank]));
  OK(HcclGroupEnd());
  OK(HcclGroupStatusGet(&grouped));
  CHECK(!grouped && values[0] == 18 && values[1] == 18 && values[2] == 18);
  FAILS(HcclBarrier(comms[0], NULL), HCCL_E_PARA, "destroyed");
  FAILS(HcclGroupEnd(), HCCL_E_PARA, "no group");
}

static void names(void) {
  const Pair pair = make_pair();
  char name[COMM_NAME_MAX_LENGTH];
  HcclComm found = NULL;
  OK(HcclGetCommName(pair.comms[0], name));
  OK(aclrtSetDevice(2));
  OK(HcclCommGetHandleWithName(name, &found));
  CHECK(found == pair.comms[1]);
  end_pair(pair);
  FAILS(HcclCommGetHandleWithName(name, &found), HCCL_E_NOT_FOUND, name);
}

static void name_it_world(uint32_t rank, HcclCommConfig* config) {
  (void)rank;
  snprintf(config->hcclCommName, COMM_NAME_MAX_LENGTH, "world");
}

// Ranks 3, 0 and 2 form a sub-communicator. Rank 1 makes no call for it.
static void form_a_part(Rank me) {
  uint32_t members[] = {3, 0, 2};
  const uint32_t place = (uint32_t[]){1, 0, 2, 0}[me.rank];
  HcclCommConfig config;
  HcclCommConfigInit(&config);
  HcclComm part = me.comm;
  OK(HcclCreateSubCommConfig(&me.comm, 0, NULL, 0xffffffff, 0, &config, &part));
  CHECK(part == NULL);
  FAILS(HcclCreateSubCommConfig(&me.comm, 3, members, 7, (place + 1) % 3, &config, &part), HCCL_E_PARA,
        "this is rank");
  FAILS(HcclCreateSubCommConfig(&me.comm, 2, (uint32_t[]){me.rank, me.rank}, 7, 0, &config, &part),
        HCCL_E_PARA, "twice");
  if (me.rank != 1) {
    uint32_t gathered[3];
    char name[COMM_NAME_MAX_LENGTH];
    OK(HcclCreateSubCommConfig(&me.comm, 3, members, 7, place, &config, &part));
    OK(HcclGetCommName(part, name));
    OK(HcclAllGather(&me.rank, gathered, 1, HCCL_DATA_TYPE_UINT32, part, me.stream));
    OK(HcclCommDestroy(part));
    CHECK(strcmp(name, "world_sub_7") == 0 && memcmp(gathered, members, sizeof(members)) == 0);
  }
  OK(HcclBarrier(me.comm, me.stream));
}

static void sub_communicators(void) { run_job((Job){.size = 4, .configure = name_it_world}, form_a_part); }

static void enter_a_host(uint32_t rank, HcclCommConfig* config) {
  CHECK(setns(open(rank < 2 ? "/run/netns/host0" : "/run/netns/host1", O_RDONLY), CLONE_NEWNET) == 0);
  set_variable("HCCL_SOCKET_IFNAME", "^lo");
  name_it_world(rank, config);
}

// Not listed with CASE, because it needs the namespaces that tests/end_to_end/package/two_hosts.sh makes.
static void across_hosts(void) { run_job((Job){.size = 4, .configure = enter_a_host}, form_a_part); }

// Creating the sub-communicator would fail if it looked for a network address to offer.
static void one_hosts_sub_communicator_needs_no_interface(void) {
  Pair pair = make_pair();
  HcclComm parts[2];
  HcclCommConfig config;
  HcclCommConfigInit(&config);
  set_variable("HCCL_SOCKET_IFNAME", "no/such");
  OK(HcclGroupStart());
  for (uint32_t rank = 0; rank < 2; ++rank)
    OK(HcclCreateSubCommConfig(&pair.comms[rank], 2, (uint32_t[]){0, 1}, 1, rank, &config, &parts[rank]));
  OK(HcclGroupEnd());
  for (int i = 0; i < 2; ++i) OK(HcclCommDestroy(parts[i]));
  end_pair(pair);
}

static void an_absent_member_is_named_and_the_parent_goes_on(void) {
  Pair pair = make_pair();
  HcclComm part = NULL;
  HcclCommConfig config;
  HcclCommConfigInit(&config);
  set_variable("HCCL_CONNECT_TIMEOUT", "1");
  FAILS(HcclCreateSubCommConfig(&pair.comms[1], 2, (uint32_t[]){1, 0}, 9, 0, &config, &part), HCCL_E_TIMEOUT,
        "rank 0 did not answer for subCommId 9");
  for (int i = 0; i < 2; ++i) OK(HcclBarrier(pair.comms[i], pair.streams[i]));
  end_pair(pair);
}

static void lose_rank_two(Rank me) {
  int32_t value = 1;
  HcclResult error = HCCL_E_INTERNAL;
  if (me.rank == 2) {
    OK(HcclGetCommAsyncError(me.comm, &error));
    CHECK(error == HCCL_SUCCESS);
    for (uint32_t from = 0; from < 2; ++from) OK(HcclRecv(NULL, 0, int32, from, me.comm, NULL));
    _Exit(EXIT_SUCCESS);
  }
  // Rank 2's death may be noticed before the confirmation that it received this message.
  error = HcclSend(NULL, 0, int32, 2, me.comm, NULL);
  CHECK(error == HCCL_SUCCESS || error == HCCL_E_REMOTE);
  FAILS(await_failure(me.comm), HCCL_E_REMOTE, "rank 2");
  OK(add(&value, me.comm, me.stream));
  FAILS(aclrtSynchronizeStream(me.stream), ACL_ERROR_RT_FAILURE, "rank 2");
  FAILS(add(&value, me.comm, NULL), HCCL_E_REMOTE, "rank 2");
}

static void a_death_is_an_asynchronous_error(void) { run_job((Job){.size = 3}, lose_rank_two); }

static void a_short_message_fails_the_communicator(void) {
  const Pair pair = make_pair();
  int32_t values[3] = {0};
  OK(HcclSend(values, 1, int32, 1, pair.comms[0], pair.streams[0]));
  FAILS(HcclRecv(values + 1, 2, int32, 0, pair.comms[1], NULL), HCCL_E_PARA,
        "rank 0 sent 1 elements to a receive of 2");
  FAILS(await_failure(pair.comms[0]), HCCL_E_REMOTE, "rank 1");
  const aclError sent = aclrtSynchronizeStream(pair.streams[0]);
  CHECK(sent == ACL_SUCCESS || sent == ACL_ERROR_RT_FAILURE);
  end_pair(pair);
}

const Case cases[] = {CASE(a_stream_runs_in_order),
                      CASE(a_send_waits_for_its_receive),
                      CASE(collectives_keep_their_order_across_streams),
                      CASE(transfers_keep_their_order_across_streams),
                      CASE(destroying_waits_for_no_other_rank),
                      CASE(destroying_waits_for_streams),
                      CASE(one_thread_drives_every_rank_in_groups),
                      CASE(names),
                      CASE(sub_communicators),
                      {"across_hosts", across_hosts},
                      CASE(one_hosts_sub_communicator_needs_no_interface),
                      CASE(an_absent_member_is_named_and_the_parent_goes_on),
                      CASE(a_death_is_an_asynchronous_error),
                      CASE(a_short_message_fails_the_communicator),
                      {0}};
