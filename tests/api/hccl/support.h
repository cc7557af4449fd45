// What the C tests share. A failed check ends its process.
#pragma once

#include <hccl/hccl.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define OK(call) expect((int)(call), 0, "", #call, __FILE__, __LINE__)
/// The call must return `code`, with `cause` in aclGetRecentErrMsg.
#define FAILS(call, code, cause) expect((int)(call), (code), (cause), #call, __FILE__, __LINE__)

void check(bool holds, const char* what, const char* file, int line);
void expect(int result, int wanted, const char* cause, const char* call, const char* file, int line);

typedef struct {
  HcclComm comm;
  aclrtStream stream;
  uint32_t rank;
  uint32_t size;
} Rank;

typedef void (*RankBody)(Rank me);

typedef struct {
  uint32_t size;
  /// A rank table's path. Null joins by a root info.
  const char* table;
  /// Changes a rank's config. Null joins with none.
  void (*configure)(uint32_t rank, HcclCommConfig* config);
} Job;

/// Runs `body` in a process for each rank, between joining and destroying. All must exit with 0.
void run_job(Job job, RankBody body);

/// A communicator of one rank, in this process.
HcclComm join_alone(void);

/// Two ranks in this process, each with a stream.
typedef struct {
  HcclComm comms[2];
  aclrtStream streams[2];
} Pair;

Pair make_pair(void);
void end_pair(Pair pair);

/// Sums one number over the ranks, in place.
HcclResult add(int32_t* value, HcclComm comm, aclrtStream stream);

/// The stream must not finish its work within 100 ms.
void expect_busy(aclrtStream stream);

/// Null unsets it.
void set_variable(const char* name, const char* value);

/// Waits until the communicator has failed, and says how.
HcclResult await_failure(HcclComm comm);

typedef struct {
  const char* name;
  void (*run)(void);
} Case;

/// Each program's cases, up to one with no name. Its argument names the one to run.
extern const Case cases[];

#define CASE(name) {#name, name}
