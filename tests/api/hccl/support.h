// Helpers for the tests of Troupe's implementation of the C API of HCCL, Huawei's collective library. A
// "stream" is that API's queue of calls, which run in order in the background. These tests are C programs
// with no framework: a failed check ends the process.
#pragma once

#include <hccl/hccl.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
/// The call must return 0, for success.
#define OK(call) expect((int)(call), 0, "", #call, __FILE__, __LINE__)
/// The call must return `code`, and aclGetRecentErrMsg must then contain `cause`.
#define FAILS(call, code, cause) expect((int)(call), (code), (cause), #call, __FILE__, __LINE__)

void check(bool holds, const char* what, const char* file, int line);
void expect(int result, int wanted, const char* cause, const char* call, const char* file, int line);

/// One rank of a job, as its body sees it.
typedef struct {
  HcclComm comm;
  aclrtStream stream;
  uint32_t rank;
  uint32_t size;
} Rank;

typedef void (*RankBody)(Rank me);

/// How `run_job` starts its ranks.
typedef struct {
  uint32_t size;
  /// The path of a rank table (a JSON file that lists the ranks) to join by. If null, the ranks join by an
  /// HcclRootInfo, the address of a rendezvous server.
  const char* table;
  /// Fills in a rank's config. If null, the ranks join without a config.
  void (*configure)(uint32_t rank, HcclCommConfig* config);
} Job;

/// Forks a process for each rank, which joins, runs `body`, and destroys its communicator. Every process must
/// exit with status 0.
void run_job(Job job, RankBody body);

/// Makes a communicator of one rank, in this process.
HcclComm join_alone(void);

/// Two ranks in this process, each with a stream.
typedef struct {
  HcclComm comms[2];
  aclrtStream streams[2];
} Pair;

Pair make_pair(void);
void end_pair(Pair pair);

/// Sums one number over all the ranks, in place.
HcclResult add(int32_t* value, HcclComm comm, aclrtStream stream);

/// Checks that the stream does not finish its work within 100 ms.
void expect_busy(aclrtStream stream);

/// Sets an environment variable, or unsets it if `value` is null.
void set_variable(const char* name, const char* value);

/// Waits until the communicator has failed, and returns its error.
HcclResult await_failure(HcclComm comm);

typedef struct {
  const char* name;
  void (*run)(void);
} Case;

/// Each test program defines this list, and ends it with an entry that has no name. The program's argument
/// names the case to run.
extern const Case cases[];

#define CASE(name) {#name, name}
