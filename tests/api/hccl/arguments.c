// Bad arguments, and the settings.
#include <hccl/hccl_channel.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

static const HcclDataType int32 = HCCL_DATA_TYPE_INT32;
static const HcclReduceOp sum = HCCL_REDUCE_SUM;

static void misuse_operations(Rank me) {
  int32_t in[8] = {1};
  int32_t out[8];
  const uint64_t ones[] = {1, 1};
  const uint64_t places[] = {0, 1};
  const HcclComm comm = me.comm;
  const aclrtStream stream = me.stream;
  FAILS(HcclAllReduce(NULL, out, 1, int32, sum, comm, stream), HCCL_E_PTR, "HcclAllReduce: sendBuf is null");
  FAILS(HcclAllReduce(in, out, 1, int32, sum, NULL, stream), HCCL_E_PTR, "comm is null");
  FAILS(HcclAllReduce(in, out, 1, int32, sum, stream, NULL), HCCL_E_PARA, "comm is no handle");
  FAILS(HcclAllReduce(in, out, 1, int32, sum, comm, in), HCCL_E_PARA, "stream is no handle");
  FAILS(HcclAllReduce(in, out, 1, (HcclDataType)13, sum, comm, stream), HCCL_E_PARA, "type is 13");
  FAILS(HcclAllReduce(in, out, 1, int32, HCCL_REDUCE_RESERVED, comm, stream), HCCL_E_PARA, "operator is 255");
  FAILS(HcclAllReduce(in, out, 1, HCCL_DATA_TYPE_HIF8, sum, comm, stream), HCCL_E_NOT_SUPPORT,
        "cannot be reduced");
  FAILS(HcclAllReduce((char*)in + 1, out, 1, int32, sum, comm, stream), HCCL_E_PARA, "aligned");
  FAILS(HcclAllReduce(in, in + 1, 2, int32, sum, comm, stream), HCCL_E_PARA, "overlap");
  FAILS(HcclAllGather(in, out, 1ULL << 63, int32, comm, stream), HCCL_E_PARA, "any memory");
  FAILS(HcclAllGather(in + 1 - me.rank, in, 1, int32, comm, stream), HCCL_E_PARA, "overlap");
  FAILS(HcclReduce(in, NULL, 1, int32, sum, me.rank, comm, stream), HCCL_E_PTR, "recvBuf");
  FAILS(HcclBroadcast(in, 1, int32, 2, comm, stream), HCCL_E_PARA, "root is 2");
  FAILS(HcclScatter(NULL, out, 1, int32, me.rank, comm, stream), HCCL_E_PTR, "sendBuf");
  FAILS(HcclReduceScatterV(in, ones, NULL, out, 1, int32, sum, comm, stream), HCCL_E_PTR, "sendDispls");
  FAILS(HcclReduceScatterV(in, ones, places, out, 2, int32, sum, comm, stream), HCCL_E_PARA, "recvCount");
  FAILS(HcclAllGatherV(in, 1, out, ones, ones, int32, comm, stream), HCCL_E_PARA, "parts of recvBuf overlap");
  FAILS(HcclAlltoAll(in, 1, int32, out, 2, int32, comm, stream), HCCL_E_PARA, "recvCount is 2");
  FAILS(HcclAlltoAllV(in, ones, places, int32, out, ones, places, HCCL_DATA_TYPE_FP32, comm, stream),
        HCCL_E_PARA, "recvType");
  FAILS(HcclAlltoAllVC(in, NULL, int32, out, int32, comm, stream), HCCL_E_PTR, "sendCountMatrix");
  FAILS(HcclSend(in, 1, int32, me.rank, comm, stream), HCCL_E_PARA, "its own peer");
  FAILS(HcclRecv(out, 1, int32, UINT32_MAX, comm, stream), HCCL_E_PARA, "rank is 4294967295");
  FAILS(HcclBatchSendRecv(NULL, 1, comm, stream), HCCL_E_PTR, "sendRecvInfo");
  HcclSendRecvItem items[] = {{HCCL_SEND, in, 1, int32, 1 - me.rank},
                              {HCCL_SEND_RECV_RESERVED, in, 1, int32, 0}};
  FAILS(HcclBatchSendRecv(items, 2, comm, stream), HCCL_E_PARA, "sendRecvType");
  FAILS(HcclGetRankSize(comm, NULL), HCCL_E_PTR, "rankSize");
  FAILS(HcclGetCommAsyncError(comm, NULL), HCCL_E_PTR, "asyncError");
  FAILS(HcclCommSuspend(comm), HCCL_E_NOT_SUPPORT, "HcclCommSuspend");

  OK(HcclAllReduce(in, out, 1, int32, sum, comm, stream));
  OK(aclrtSynchronizeStream(stream));
  CHECK(out[0] == 2);
}

static void bad_operations_queue_nothing(void) { run_job((Job){.size = 2}, misuse_operations); }

static void bad_joins(void) {
  HcclRootInfo root;
  HcclCommConfig config;
  HcclComm comms[2];
  memset(&root, 'x', sizeof(root));
  memset(&config, 0, sizeof(config));
  FAILS(HcclGetRootInfo(NULL), HCCL_E_PTR, "rootInfo");
  FAILS(HcclCommInitRootInfo(1, &root, 0, comms), HCCL_E_PARA, "not what HcclGetRootInfo gave");
  OK(HcclGetRootInfo(&root));
  FAILS(HcclCommInitRootInfo(0, &root, 0, comms), HCCL_E_PARA, "nRanks is 0");
  FAILS(HcclCommInitRootInfo(1, &root, 1, comms), HCCL_E_PARA, "rank is 1");
  FAILS(HcclCommInitRootInfo(1, &root, 0, NULL), HCCL_E_PTR, "communicator");
  FAILS(HcclCommInitRootInfoConfig(1, &root, 0, NULL, comms), HCCL_E_PTR, "config");
  FAILS(HcclCommInitRootInfoConfig(1, &root, 0, &config, comms), HCCL_E_PARA, "HcclCommConfigInit");
  HcclCommConfigInit(&config);
  memset(config.hcclCommName, 'x', COMM_NAME_MAX_LENGTH);
  FAILS(HcclCommInitRootInfoConfig(1, &root, 0, &config, comms), HCCL_E_PARA, "hcclCommName");
  HcclCommConfigInit(&config);
  config.hcclExecTimeOut = -5;
  FAILS(HcclCommInitRootInfoConfig(1, &root, 0, &config, comms), HCCL_E_PARA, "hcclExecTimeOut has \"-5\"");
  config.hcclExecTimeOut = -1;
  config.hcclOpExpansionMode = UINT32_MAX;
  OK(HcclCommInitRootInfoConfig(1, &root, 0, &config, comms));
  OK(HcclCommDestroy(comms[0]));

  FAILS(HcclCommInitClusterInfo(RANK_TABLE ".absent", 0, comms), HCCL_E_OPEN_FILE_FAILURE, ".absent");
  FAILS(HcclCommInitClusterInfo(__FILE__, 0, comms), HCCL_E_PARA, "arguments.c");
  FAILS(HcclCommInitClusterInfo(RANK_TABLE, 4, comms), HCCL_E_PARA, "rank is 4");
  FAILS(HcclCommInitAll(2, (int32_t[]){1, 1}, comms), HCCL_E_PARA, "twice");
  CHECK(strcmp(HcclGetErrorString(HCCL_E_TIMEOUT), "timed out") == 0);
  CHECK(strcmp(HcclGetErrorString((HcclResult)25), "unknown result") == 0);
}

static void devices_and_memory(void) {
  uint32_t count = 0;
  int32_t device = 0;
  void* memory = NULL;
  set_variable("ASCEND_RT_VISIBLE_DEVICES", "4,5,6");
  OK(aclrtGetDeviceCount(&count));
  OK(aclrtSetDevice(2));
  FAILS(aclrtSetDevice(3), ACL_ERROR_INVALID_PARAM, "no device 3");
  OK(aclrtGetDevice(&device));
  CHECK(count == 3 && device == 2);
  FAILS(aclrtMalloc(&memory, 0, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_INVALID_PARAM, "size is 0");
  OK(aclrtMallocHost(&memory, 4));
  OK(aclrtMemset(memory, 4, 0, 4));
  OK(aclrtMemcpy(memory, 4, "abc", 2, ACL_MEMCPY_HOST_TO_HOST));
  FAILS(aclrtMemcpy(memory, 4, "vwxyz", 5, ACL_MEMCPY_HOST_TO_HOST), ACL_ERROR_INVALID_PARAM, "count is 5");
  CHECK(strcmp(memory, "ab") == 0);
  OK(aclrtFreeHost(memory));
  FAILS(aclrtFree(memory), ACL_ERROR_INVALID_PARAM, "has been freed");
}

static void bad_variables(void) {
  const char* const settings[][2] = {{"HCCL_ALGO", "level4:ring"},
                                     {"HCCL_ALGO", "level1:fast"},
                                     {"HCCL_ALGO", "gather=level1:ring"},
                                     {"HCCL_ALGO", "ring"},
                                     {"HCCL_BUFFSIZE", "0"},
                                     {"HCCL_BUFFSIZE", "2G"},
                                     {"HCCL_DETERMINISTIC", "yes"},
                                     {"HCCL_OP_EXPANSION_MODE", "GPU"},
                                     {"HCCL_CONNECT_TIMEOUT", "7201"},
                                     {"HCCL_EXEC_TIMEOUT", "nan"},
                                     {"HCCL_IF_IP", "127.0.0.256"},
                                     {"HCCL_SOCKET_IFNAME", "=l"},
                                     {"HCCL_SOCKET_IFNAME", "no/such,none/either"}};
  HcclRootInfo root;
  for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); ++i) {
    set_variable(settings[i][0], settings[i][1]);
    FAILS(HcclGetRootInfo(&root), HCCL_E_PARA, settings[i][0]);
    set_variable(settings[i][0], NULL);
  }
}

static void every_name_of_an_algorithm_is_taken(void) {
  const char* const rules[] = {"level0:fullmesh", "alltoall=level0:fullmesh;level1:pairwise",
                               "level0:ring;level1:AHC_BROKE;level2:null;level3:NA"};
  for (size_t i = 0; i < sizeof(rules) / sizeof(*rules); ++i) {
    set_variable("HCCL_ALGO", rules[i]);
    OK(HcclCommDestroy(join_alone()));
  }
}

// A program that was compiled with HCCL's own headers relies on these sizes and offsets.
static void layouts(void) {
  CHECK(sizeof(HcclRootInfo) == 4108);
  CHECK(offsetof(HcclSendRecvItem, count) == 16 && offsetof(HcclSendRecvItem, remoteRank) == 28);
  CHECK(offsetof(HcclCommConfig, hcclBufferSize) == 24 && offsetof(HcclCommConfig, hcclCommName) == 32);
  CHECK(offsetof(HcclCommConfig, hcclOpExpansionMode) == 288);
  CHECK(offsetof(HcclCommConfig, hcclExecTimeOut) == 316 && offsetof(HcclCommConfig, hcclAlgo) == 320);
  CHECK(offsetof(HcclCommConfig, hcclQos) == 2228 && sizeof(HcclCommConfig) == 2248);
}

static void the_interface_gives_the_roots_address(void) {
  HcclRootInfo root;
  HcclComm comm = NULL;
  set_variable("HCCL_SOCKET_IFNAME", "no/such,lo");
  OK(HcclGetRootInfo(&root));
  CHECK(strstr(root.internal, "[\"127.0.0.1\"]") != NULL);
  set_variable("HCCL_CONNECT_TIMEOUT", "1");
  FAILS(HcclCommInitRootInfo(2, &root, 0, &comm), HCCL_E_TIMEOUT, "raise HCCL_CONNECT_TIMEOUT");
  set_variable("HCCL_IF_IP", "127.0.0.2");
  OK(HcclGetRootInfo(&root));
  CHECK(strstr(root.internal, "[\"127.0.0.2\"]") != NULL);
}

// Keeps rank 0 from timing out while rank 1 is still joining.
static int joined[2];

static void stay_away(Rank me) {
  char word = 0;
  CHECK((me.rank == 0 ? read(joined[0], &word, 1) : write(joined[1], &word, 1)) == 1);
  if (me.rank == 0) FAILS(HcclBarrier(me.comm, NULL), HCCL_E_TIMEOUT, "HCCL_EXEC_TIMEOUT");
  FAILS(await_failure(me.comm), HCCL_E_TIMEOUT, "rank 1");
}

static void give_a_second(uint32_t rank, HcclCommConfig* config) { config->hcclExecTimeOut = rank == 0; }

static void execution_times_out(void) {
  CHECK(pipe(joined) == 0);
  set_variable("HCCL_EXEC_TIMEOUT", "0");
  run_job((Job){.size = 2, .configure = give_a_second}, stay_away);
  set_variable("HCCL_EXEC_TIMEOUT", "0.2");
  run_job((Job){.size = 2}, stay_away);
}

static void expect_sizes(Rank me) {
  void* buffer = NULL;
  uint64_t size = 0;
  OK(HcclGetHcclBuffer(me.comm, &buffer, &size));
  CHECK(size == (me.rank == 1 ? 3U : 2U) << 20);
  ((char*)buffer)[size - 1] = 1;
}

// Rank 2's config is as short as one from older headers, so its buffer size and the later fields must not be
// read.
static void size_the_buffer(uint32_t rank, HcclCommConfig* config) {
  const size_t header_only = sizeof(config->reserved);
  if (rank > 0) config->hcclBufferSize = 3;
  if (rank == 2) memcpy(config->reserved, &header_only, sizeof(header_only));
}

static void a_config_overrides_the_environment(void) {
  set_variable("HCCL_BUFFSIZE", "2");
  run_job((Job){.size = 3, .configure = size_the_buffer}, expect_sizes);
}

// Ranks that run different algorithms get an error, which proves that the setting chose an algorithm.
static void disagree(Rank me) {
  int32_t value = 0;
  const HcclResult sent = HcclBroadcast(&value, 1, int32, 0, me.comm, NULL);
  CHECK(sent == HCCL_E_PARA || (sent == HCCL_SUCCESS && me.rank == 0));
  FAILS(await_failure(me.comm), HCCL_E_PARA, "disagree on the algorithm");
}

static void broadcast_other_floats(Rank me) {
  uint8_t value = 0;
  const HcclDataType type = me.rank == 0 ? HCCL_DATA_TYPE_FP8E4M3 : HCCL_DATA_TYPE_FP8E5M2;
  const HcclResult sent = HcclBroadcast(&value, 1, type, 0, me.comm, NULL);
  CHECK(sent == HCCL_E_PARA || (sent == HCCL_SUCCESS && me.rank == 0));
  FAILS(await_failure(me.comm), HCCL_E_PARA, "disagree on the type");
}

static void eight_bit_floats_are_told_apart(void) { run_job((Job){.size = 2}, broadcast_other_floats); }

static void undo_on_rank_zero(uint32_t rank, HcclCommConfig* config) {
  if (rank > 0) return;
  config->hcclOpExpansionMode = 1;
  snprintf(config->hcclAlgo, sizeof(config->hcclAlgo), "level0:NA");
}

static void settings_choose_algorithms(void) {
  set_variable("HCCL_ALGO", "broadcast=level0:NA;level1:H-D_R");
  run_job((Job){.size = 2, .configure = undo_on_rank_zero}, disagree);
  set_variable("HCCL_ALGO", NULL);
  set_variable("HCCL_OP_EXPANSION_MODE", "AI_CPU");
  run_job((Job){.size = 2, .configure = undo_on_rank_zero}, disagree);
}

static uint32_t expansion_mode;

static void set_mode_on_rank_zero(uint32_t rank, HcclCommConfig* config) {
  if (rank == 0) config->hcclOpExpansionMode = expansion_mode;
}

static void agree(Rank me) {
  int32_t value = 7 + (int32_t)me.rank;
  OK(HcclBroadcast(&value, 1, int32, 0, me.comm, NULL));
  OK(HcclBarrier(me.comm, NULL));
  CHECK(value == 7);
}

// Rank 0 sets the mode by number and rank 1 by name. They agree only if both choose the same algorithm.
static void expansion_modes_match_their_names(void) {
  const char* const names[] = {"HOST", "HOST", "AI_CPU", "AIV", "AIV", "CCU_MS", "CCU_SCHED"};
  const Job job = {.size = 2, .configure = set_mode_on_rank_zero};
  for (expansion_mode = 0; expansion_mode <= 6; ++expansion_mode) {
    set_variable("HCCL_OP_EXPANSION_MODE", names[expansion_mode]);
    run_job(job, agree);
  }
  set_variable("HCCL_OP_EXPANSION_MODE", "CCU_MS");
  expansion_mode = 6;
  run_job(job, disagree);

  HcclRootInfo root;
  HcclCommConfig config;
  HcclComm comm = NULL;
  OK(HcclGetRootInfo(&root));
  HcclCommConfigInit(&config);
  config.hcclOpExpansionMode = 7;
  FAILS(HcclCommInitRootInfoConfig(1, &root, 0, &config, &comm), HCCL_E_PARA,
        "hcclOpExpansionMode is 7, but must be from 0 to 6");
}

// The two ones are rounded away in every element only if the sum is taken in rank order.
static void sum_in_rank_order(Rank me) {
  enum { count = 4096 };
  static float values[count];
  for (int i = 0; i < count; ++i) values[i] = (float[]){1e8F, 1, 1, -1e8F}[me.rank];
  OK(HcclAllReduce(values, values, count, HCCL_DATA_TYPE_FP32, sum, me.comm, NULL));
  for (int i = 0; i < count; ++i) CHECK(values[i] == 0);
}

static void strict_determinism(void) {
  HcclConfigValue level = {.value = 3};
  FAILS(HcclSetConfig(HCCL_DETERMINISTIC, level), HCCL_E_PARA, "configValue is 3");
  OK(HcclSetConfig(HCCL_DETERMINISTIC, (HcclConfigValue){.value = 1}));
  OK(HcclGetConfig(HCCL_DETERMINISTIC, &level));
  CHECK(level.value == 1);
  set_variable("HCCL_DETERMINISTIC", "strict");
  OK(HcclGetConfig(HCCL_DETERMINISTIC, &level));
  CHECK(level.value == 2);
  set_variable("TROUPE_ALGORITHM", "ring");
  run_job((Job){.size = 4}, sum_in_rank_order);
}

static void unset_every_field(uint32_t rank, HcclCommConfig* config) {
  (void)rank;
  config->hcclBufferSize = HCCL_COMM_BUFFSIZE_CONFIG_NOT_SET;
  config->hcclDeterministic = HCCL_COMM_DETERMINISTIC_CONFIG_NOT_SET;
  config->hcclOpExpansionMode = HCCL_COMM_DEFAULT_OP_EXPANSION_MODE;
  config->hcclRdmaTrafficClass = HCCL_COMM_TRAFFIC_CLASS_CONFIG_NOT_SET;
  config->hcclRdmaServiceLevel = HCCL_COMM_SERVICE_LEVEL_CONFIG_NOT_SET;
  config->hcclExecTimeOut = HCCL_COMM_EXECTIMEOUT_CONFIG_NOT_SET;
  config->hcclQos = HCCL_COMM_QOS_CONFIG_NOT_SET;
}

static void follow_the_environment(Rank me) {
  void* buffer = NULL;
  uint64_t size = 0;
  OK(HcclGetHcclBuffer(me.comm, &buffer, &size));
  CHECK(size == 5U << 20);
  sum_in_rank_order(me);
}

static void a_field_that_is_not_set_follows_the_environment(void) {
  set_variable("HCCL_BUFFSIZE", "5");
  set_variable("HCCL_DETERMINISTIC", "strict");
  set_variable("TROUPE_ALGORITHM", "ring");
  run_job((Job){.size = 4, .configure = unset_every_field}, follow_the_environment);
  CHECK(pipe(joined) == 0);
  set_variable("HCCL_EXEC_TIMEOUT", "0.2");
  run_job((Job){.size = 2, .configure = unset_every_field}, stay_away);
}

const Case cases[] = {CASE(bad_operations_queue_nothing),
                      CASE(bad_joins),
                      CASE(devices_and_memory),
                      CASE(bad_variables),
                      CASE(every_name_of_an_algorithm_is_taken),
                      CASE(layouts),
                      CASE(eight_bit_floats_are_told_apart),
                      CASE(the_interface_gives_the_roots_address),
                      CASE(execution_times_out),
                      CASE(a_config_overrides_the_environment),
                      CASE(settings_choose_algorithms),
                      CASE(expansion_modes_match_their_names),
                      CASE(strict_determinism),
                      CASE(a_field_that_is_not_set_follows_the_environment),
                      {0}};
