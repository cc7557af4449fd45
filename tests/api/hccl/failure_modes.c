// What a stream does with the work that follows a failure.
#include <hccl/hccl_res.h>
#include <hcomm/hcomm_primitives.h>

#include "support.h"

static const char* const first_cause = "destroyed before it was recorded";

// Queues work that fails without touching any communicator.
static void queue_failure(aclrtStream stream) {
  aclrtEvent event = NULL;
  OK(aclrtCreateEventWithFlag(&event, ACL_EVENT_SYNC));
  OK(aclrtStreamWaitEvent(stream, event));
  OK(aclrtDestroyEvent(event));
}

static aclrtStream stream_that_stops(void) {
  aclrtStream stream = NULL;
  OK(aclrtCreateStream(&stream));
  OK(aclrtSetStreamFailureMode(stream, ACL_STOP_ON_FAILURE));
  return stream;
}

static void a_stream_continues_by_default(void) {
  for (int explicitly = 0; explicitly < 2; ++explicitly) {
    aclrtStream stream = NULL;
    char written = 0;
    OK(aclrtCreateStream(&stream));
    if (explicitly) OK(aclrtSetStreamFailureMode(stream, ACL_CONTINUE_ON_FAILURE));
    queue_failure(stream);
    OK(aclrtMemsetAsync(&written, 1, 1, 1, stream));
    FAILS(aclrtSynchronizeStream(stream), ACL_ERROR_RT_FAILURE, first_cause);
    CHECK(written == 1);
    OK(aclrtDestroyStream(stream));
  }
}

static void a_stopped_stream_skips_all_later_work(void) {
  const aclrtStream stream = stream_that_stops();
  aclrtEvent event = NULL;
  char written[3] = {0};
  OK(aclrtCreateEvent(&event));
  OK(aclrtMemsetAsync(&written[0], 1, 1, 1, stream));
  queue_failure(stream);
  OK(aclrtMemsetAsync(&written[1], 1, 1, 1, stream));
  FAILS(aclrtSynchronizeStream(stream), ACL_ERROR_RT_FAILURE, first_cause);
  OK(aclrtMemsetAsync(&written[2], 1, 1, 1, stream));
  OK(aclrtRecordEvent(event, stream));
  FAILS(aclrtSynchronizeEvent(event), ACL_ERROR_RT_FAILURE, first_cause);
  FAILS(aclrtDestroyStream(stream), ACL_ERROR_RT_FAILURE, first_cause);
  CHECK(written[0] == 1 && written[1] == 0 && written[2] == 0);
}

// Rank 1's only sum must not be matched with rank 0's second, which is on a healthy stream.
static void a_skipped_operation_fails_its_communicator(void) {
  for (int grouped = 0; grouped < 2; ++grouped) {
    const Pair pair = make_pair();
    const aclrtStream stream = stream_that_stops();
    int32_t values[3] = {1, 10, 100};
    queue_failure(stream);
    if (grouped) OK(HcclGroupStart());
    OK(add(&values[0], pair.comms[0], stream));
    OK(add(&values[1], pair.comms[0], pair.streams[0]));
    if (grouped) OK(HcclGroupEnd());
    FAILS(add(&values[2], pair.comms[1], NULL), HCCL_E_REMOTE, "rank 0");
    FAILS(aclrtSynchronizeStream(pair.streams[0]), ACL_ERROR_RT_FAILURE, "skipped");
    FAILS(await_failure(pair.comms[0]), HCCL_E_RUNTIME, "in HcclAllReduce on rank 0");
    FAILS(aclrtDestroyStream(stream), ACL_ERROR_RT_FAILURE, first_cause);
    end_pair(pair);
  }
}

static void a_skipped_primitive_fails_its_communicator(void) {
  const HcclComm comm = join_alone();
  const aclrtStream stream = stream_that_stops();
  ThreadHandle thread = 0;
  char bytes[2] = {1, 0};
  OK(HcclThreadAcquireWithStream(comm, COMM_ENGINE_CPU_TS, stream, 1, &thread));
  queue_failure(stream);
  OK(HcommLocalCopyOnThread(thread, &bytes[1], &bytes[0], 1));
  FAILS(aclrtDestroyStream(stream), ACL_ERROR_RT_FAILURE, first_cause);
  FAILS(await_failure(comm), HCCL_E_RUNTIME, "in HcommLocalCopyOnThread");
  CHECK(bytes[1] == 0);
  OK(HcclCommDestroy(comm));
}

static void bad_arguments(void) {
  const aclrtStream stream = stream_that_stops();
  FAILS(aclrtSetStreamFailureMode(stream, 2), ACL_ERROR_INVALID_PARAM, "mode is 2");
  FAILS(aclrtSetStreamFailureMode(NULL, ACL_STOP_ON_FAILURE), ACL_ERROR_INVALID_PARAM, "stream is null");
  OK(aclrtDestroyStream(stream));
  FAILS(aclrtSetStreamFailureMode(stream, ACL_STOP_ON_FAILURE), ACL_ERROR_INVALID_PARAM, "destroyed");
}

const Case cases[] = {CASE(a_stream_continues_by_default),
                      CASE(a_stopped_stream_skips_all_later_work),
                      CASE(a_skipped_operation_fails_its_communicator),
                      CASE(a_skipped_primitive_fails_its_communicator),
                      CASE(bad_arguments),
                      {0}};
