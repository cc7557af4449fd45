// Every operation on four ranks, with every element checked.
#include <hccl/hcomm_primitives.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

// A rank's part is too large to be sent before its receive, and is not a whole number of chunks.
enum { ranks = 4, part = 5003, room = 2 * ranks * part, untouched = -1 };
static const HcclDataType int32 = HCCL_DATA_TYPE_INT32;

static int32_t in[room];
static int32_t out[room];

static int32_t value(uint32_t rank, uint64_t index) { return (int32_t)(100000 * rank + index); }

static void refill(Rank me) {
  for (uint64_t i = 0; i < room; ++i) in[i] = value(me.rank, i);
  memset(out, untouched, sizeof(out));
}

// Each check resets the elements that it has verified to `untouched`, so that `finish` finds any stray write.
static void expect_copy(Rank me, uint64_t at, uint64_t count, uint32_t source, uint64_t from) {
  OK(aclrtSynchronizeStream(me.stream));
  for (uint64_t i = 0; i < count; ++i) CHECK(out[at + i] == value(source, from + i));
  memset(out + at, untouched, count * sizeof(*out));
}

static void expect_sum(Rank me, uint64_t count, uint64_t from) {
  OK(aclrtSynchronizeStream(me.stream));
  for (uint64_t i = 0; i < count; ++i) CHECK(out[i] == 600000 + ranks * (int32_t)(from + i));
  memset(out, untouched, count * sizeof(*out));
}

static void finish(Rank me) {
  OK(aclrtSynchronizeStream(me.stream));
  for (uint64_t i = 0; i < room; ++i) CHECK(out[i] == untouched && in[i] == value(me.rank, i));
}

static void equal_parts(Rank me) {
  OK(HcclAllReduce(in, out, part, int32, HCCL_REDUCE_SUM, me.comm, me.stream));
  expect_sum(me, part, 0);
  OK(HcclReduce(in, me.rank == 1 ? out : NULL, part, int32, HCCL_REDUCE_SUM, 1, me.comm, me.stream));
  expect_sum(me, me.rank == 1 ? part : 0, 0);
  OK(HcclReduceScatter(in, out, part, int32, HCCL_REDUCE_SUM, me.comm, me.stream));
  expect_sum(me, part, part * me.rank);
  OK(HcclBroadcast(me.rank == 2 ? in : out, part, int32, 2, me.comm, me.stream));
  expect_copy(me, 0, me.rank == 2 ? 0 : part, 2, 0);
  OK(HcclScatter(me.rank == 3 ? in : NULL, out, part, int32, 3, me.comm, me.stream));
  expect_copy(me, 0, part, 3, part * me.rank);
  OK(HcclAllGather(in, out, part, int32, me.comm, me.stream));
  for (uint32_t from = 0; from < ranks; ++from) expect_copy(me, part * from, part, from, 0);
  OK(HcclAlltoAll(in, part, int32, out, part, int32, me.comm, me.stream));
  for (uint32_t from = 0; from < ranks; ++from) expect_copy(me, part * from, part, from, part * me.rank);
  OK(HcclBarrier(me.comm, me.stream));
  finish(me);
}

static void unequal_parts(Rank me) {
  // The parts are out of order and have gaps between them, and one is empty.
  const uint64_t counts[ranks] = {7, part, 0, 300};
  const uint64_t places[ranks] = {2 * part, 5, 9, part + 50};
  OK(HcclReduceScatterV(in, counts, places, out, counts[me.rank], int32, HCCL_REDUCE_SUM, me.comm,
                        me.stream));
  expect_sum(me, counts[me.rank], places[me.rank]);
  OK(HcclAllGatherV(in, counts[me.rank], out, counts, places, int32, me.comm, me.stream));
  for (uint32_t from = 0; from < ranks; ++from) expect_copy(me, places[from], counts[from], from, 0);

  const uint64_t matrix[ranks][ranks] = {{1, 2, 0, part}, {30, 0, 50, 6}, {0, 0, 0, 0}, {9, part, 11, 12}};
  const uint64_t spaced[ranks] = {6 * part, 4 * part, 2 * part, 0};
  uint64_t column[ranks];
  for (uint32_t from = 0; from < ranks; ++from) column[from] = matrix[from][me.rank];
  OK(HcclAlltoAllV(in, matrix[me.rank], spaced, int32, out, column, spaced, int32, me.comm, me.stream));
  memset(column, 0, sizeof(column));  // the call has read it
  for (uint32_t from = 0; from < ranks; ++from)
    expect_copy(me, spaced[from], matrix[from][me.rank], from, spaced[me.rank]);

  OK(HcclAlltoAllVC(in, matrix, int32, out, int32, me.comm, me.stream));
  for (uint64_t from = 0, at = 0; from < ranks; at += matrix[from++][me.rank]) {
    uint64_t before = 0;
    for (uint32_t to = 0; to < me.rank; ++to) before += matrix[from][to];
    expect_copy(me, at, matrix[from][me.rank], (uint32_t)from, before);
  }
  finish(me);
}

static void transfers(Rank me) {
  const uint32_t partner = me.rank ^ 1;
  for (uint32_t sender = 0; sender < 2; ++sender) {
    OK(me.rank % 2 == sender ? HcclSend(in, part, int32, partner, me.comm, me.stream)
                             : HcclRecv(out, part, int32, partner, me.comm, me.stream));
  }
  expect_copy(me, 0, part, partner, 0);

  const uint32_t next = (me.rank + 1) % ranks;
  const uint32_t previous = (me.rank + ranks - 1) % ranks;
  HcclSendRecvItem ring[] = {{HCCL_SEND, in, part, int32, next},
                             {HCCL_SEND, in + 1, 3, int32, next},
                             {HCCL_RECV, out, part, int32, previous},
                             {HCCL_RECV, out + part, 3, int32, previous}};
  OK(HcclBatchSendRecv(ring, 4, me.comm, me.stream));
  expect_copy(me, 0, part, previous, 0);
  expect_copy(me, part, 3, previous, 1);

  OK(HcclGroupStart());
  for (uint32_t to = 0; to < ranks; ++to) OK(HcclSend(in + part * to, part, int32, to, me.comm, me.stream));
  for (uint32_t from = 0; from < ranks; ++from)
    OK(HcclRecv(out + part * from, part, int32, from, me.comm, me.stream));
  OK(HcclGroupEnd());
  for (uint32_t from = 0; from < ranks; ++from) expect_copy(me, part * from, part, from, part * me.rank);
  finish(me);
}

static void every_operation(Rank me) {
  refill(me);
  for (int round = 0; round < 2; ++round, me.stream = NULL) {
    equal_parts(me);
    unequal_parts(me);
    transfers(me);
  }
}

static void from_a_root_info(void) { run_job((Job){.size = ranks}, every_operation); }

static void over_tcp(void) {
  set_variable("TROUPE_TRANSPORT", "tcp");
  from_a_root_info();
}

// The rank table has two hosts, whose ranks meet at a Unix socket.
static void with_table(void (*configure)(uint32_t, HcclCommConfig*)) {
  char root[64];
  snprintf(root, sizeof(root), "@troupe-hccl-test-%d", (int)getpid());
  set_variable("TROUPE_ROOT", root);
  run_job((Job){.size = ranks, .table = RANK_TABLE, .configure = configure}, every_operation);
}

static void from_a_rank_table(void) { with_table(NULL); }

static void with_each_algorithm(void) {
  const char* const rules[] = {
      "level0:NA;level1:ring", "level0:NA;level1:H-D_R;level2:NHR", "level0:NA;level1:NB",
      "level0:NA;level1:pairwise",
      "allreduce=level0:NA;level1:NHR_V1/broadcast=level0:NA;level1:AHC/allgather=level0:NA;level1:pipeline"};
  const char* const modes[] = {"HOST", "HOST_TS", "AI_CPU", "AIV", "CCU_MS"};
  for (int i = 0; i < 5; ++i) {
    set_variable("HCCL_ALGO", rules[i]);
    set_variable("HCCL_OP_EXPANSION_MODE", modes[i]);
    with_table(NULL);
  }
}

static void make_strict(uint32_t rank, HcclCommConfig* config) {
  (void)rank;
  config->hcclDeterministic = 2;
  config->hcclOpExpansionMode = 2;
  snprintf(config->hcclAlgo, sizeof(config->hcclAlgo), "allreduce=level0:NA;level1:ring");
}

static void with_a_config(void) {
  with_table(make_strict);
  run_job((Job){.size = ranks, .configure = make_strict}, every_operation);
}

// The table has the little-endian bits of -1, 2, their sum and their product. For unsigned types, -1 is the
// largest value.
static void reduce_each_type(Rank me) {
  const struct {
    HcclDataType type;
    bool is_signed;
    uint64_t minus_one, two, sum, product;
  } types[] = {{HCCL_DATA_TYPE_INT8, true, 0xff, 2, 1, 0xfe},
               {HCCL_DATA_TYPE_UINT8, false, 0xff, 2, 1, 0xfe},
               {HCCL_DATA_TYPE_INT16, true, 0xffff, 2, 1, 0xfffe},
               {HCCL_DATA_TYPE_UINT16, false, 0xffff, 2, 1, 0xfffe},
               {HCCL_DATA_TYPE_INT32, true, UINT32_MAX, 2, 1, UINT32_MAX - 1},
               {HCCL_DATA_TYPE_UINT32, false, UINT32_MAX, 2, 1, UINT32_MAX - 1},
               {HCCL_DATA_TYPE_INT64, true, UINT64_MAX, 2, 1, UINT64_MAX - 1},
               {HCCL_DATA_TYPE_UINT64, false, UINT64_MAX, 2, 1, UINT64_MAX - 1},
               {HCCL_DATA_TYPE_FP16, true, 0xbc00, 0x4000, 0x3c00, 0xc000},
               {HCCL_DATA_TYPE_BFP16, true, 0xbf80, 0x4000, 0x3f80, 0xc000},
               {HCCL_DATA_TYPE_FP32, true, 0xbf800000, 0x40000000, 0x3f800000, 0xc0000000},
               {HCCL_DATA_TYPE_FP64, true, 0xbffULL << 52, 0x400ULL << 52, 0x3ffULL << 52, 0xc00ULL << 52}};
  for (size_t i = 0; i < sizeof(types) / sizeof(*types); ++i) {
    const uint64_t ordered[] = {types[i].minus_one, types[i].two};
    const uint64_t results[] = {types[i].sum, types[i].product, ordered[types[i].is_signed],
                                ordered[!types[i].is_signed]};
    for (int op = HCCL_REDUCE_SUM; op <= HCCL_REDUCE_MIN; ++op) {
      uint64_t together = ordered[me.rank];
      uint64_t alone = ordered[me.rank];
      OK(HcclAllReduce(&together, &together, 1, types[i].type, (HcclReduceOp)op, me.comm, NULL));
      OK(HcommLocalReduceOnThread(0, &alone, &ordered[1 - me.rank], 1, (HcommDataType)types[i].type,
                                  (HcommReduceOp)op));
      CHECK(together == results[op] && alone == results[op]);
    }
  }

  refill(me);
  OK(HcclAllGather(in, out, 3, HCCL_DATA_TYPE_INT128, me.comm, NULL));
  for (uint32_t from = 0; from < 2; ++from) expect_copy(me, 12 * from, 12, from, 0);
  OK(HcclAllGather(in, out, 8, HCCL_DATA_TYPE_FP8E4M3, me.comm, NULL));
  for (uint32_t from = 0; from < 2; ++from) expect_copy(me, 2 * from, 2, from, 0);
  OK(HcclAllGather(NULL, NULL, 0, int32, me.comm, NULL));
  finish(me);
}

static void each_type_and_operator(void) { run_job((Job){.size = 2}, reduce_each_type); }

const Case cases[] = {CASE(from_a_root_info),
                      CASE(from_a_rank_table),
                      CASE(over_tcp),
                      CASE(with_each_algorithm),
                      CASE(with_a_config),
                      CASE(each_type_and_operator),
                      {0}};
