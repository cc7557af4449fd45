// Events. To block a stream for as long as it needs, a test calls a collective on only one rank.
#include <time.h>

#include "support.h"

static aclrtStream new_stream(void) {
  aclrtStream stream = NULL;
  OK(aclrtCreateStream(&stream));
  return stream;
}

static aclrtEvent new_event(void) {
  aclrtEvent event = NULL;
  OK(aclrtCreateEvent(&event));
  return event;
}

static aclrtEvent new_event_with(uint32_t flag) {
  aclrtEvent event = NULL;
  OK(aclrtCreateEventWithFlag(&event, flag));
  return event;
}

static bool is_complete(aclrtEvent event) {
  aclrtEventRecordedStatus status = ACL_EVENT_RECORDED_STATUS_NOT_READY;
  OK(aclrtQueryEventStatus(event, &status));
  return status == ACL_EVENT_RECORDED_STATUS_COMPLETE;
}

static double now_in_milliseconds(void) {
  struct timespec now;
  CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void a_wait_orders_one_stream_after_another(void) {
  const Pair pair = make_pair();
  const aclrtStream reader = new_stream();
  const aclrtEvent events[] = {new_event(), new_event_with(ACL_EVENT_SYNC)};
  for (int round = 0; round < 4; ++round) {
    const aclrtEvent summed = events[round % 2];
    int32_t values[2] = {round, 10};
    int32_t copy = 0;
    OK(add(&values[0], pair.comms[0], pair.streams[0]));
    OK(aclrtRecordEvent(summed, pair.streams[0]));
    OK(aclrtStreamWaitEvent(reader, summed));
    OK(aclrtResetEvent(summed, reader));
    OK(aclrtMemcpyAsync(&copy, 4, &values[0], 4, ACL_MEMCPY_DEVICE_TO_HOST, reader));
    expect_busy(reader);
    CHECK(!is_complete(summed));
    OK(add(&values[1], pair.comms[1], NULL));
    OK(aclrtSynchronizeStream(reader));
    CHECK(copy == round + 10 && is_complete(summed));
  }
  OK(aclrtDestroyStream(reader));
  end_pair(pair);
}

static void a_wait_keeps_the_record_that_it_was_given(void) {
  const Pair pair = make_pair();
  const aclrtStream early = new_stream();
  const aclrtStream late = new_stream();
  const aclrtEvent event = new_event();
  OK(HcclBarrier(pair.comms[0], pair.streams[0]));
  OK(aclrtRecordEvent(event, pair.streams[0]));
  OK(aclrtStreamWaitEvent(early, event));
  OK(aclrtRecordEvent(event, NULL));
  OK(aclrtStreamWaitEvent(late, event));
  OK(aclrtDestroyEvent(event));
  OK(aclrtDestroyStream(late));
  expect_busy(early);
  OK(HcclBarrier(pair.comms[1], NULL));
  OK(aclrtDestroyStream(early));
  end_pair(pair);
}

// The second collective is still unmatched when the host's waits return.
static void the_host_waits_only_for_the_work_before_the_record(void) {
  const Pair pair = make_pair();
  const aclrtEvent event = new_event();
  for (int on_null_stream = 0; on_null_stream < 2; ++on_null_stream) {
    int32_t values[2] = {1, 2};
    OK(add(&values[0], pair.comms[0], pair.streams[0]));
    OK(aclrtRecordEvent(event, pair.streams[0]));
    OK(HcclBarrier(pair.comms[0], pair.streams[0]));
    OK(add(&values[1], pair.comms[1], pair.streams[1]));
    OK(on_null_stream ? aclrtStreamWaitEvent(NULL, event) : aclrtSynchronizeEvent(event));
    CHECK(values[0] == 3);
    OK(HcclBarrier(pair.comms[1], pair.streams[1]));
    OK(aclrtSynchronizeDevice());
  }
  end_pair(pair);
}

static void elapsed_time_is_the_streams(void) {
  const Pair pair = make_pair();
  const aclrtEvent start = new_event();
  const aclrtEvent end = new_event_with(ACL_EVENT_TIME_LINE);
  float elapsed = 0;
  const double before = now_in_milliseconds();
  OK(aclrtRecordEvent(start, pair.streams[0]));
  OK(aclrtSynchronizeEvent(start));
  FAILS(aclrtEventElapsedTime(&elapsed, start, end), ACL_ERROR_INVALID_PARAM,
        "endEvent has not been recorded");
  OK(HcclBarrier(pair.comms[0], pair.streams[0]));
  OK(aclrtRecordEvent(end, pair.streams[0]));
  expect_busy(pair.streams[0]);
  FAILS(aclrtEventElapsedTime(&elapsed, start, end), ACL_ERROR_INVALID_PARAM, "endEvent has not completed");
  OK(HcclBarrier(pair.comms[1], NULL));
  OK(aclrtSynchronizeEvent(end));
  const double after = now_in_milliseconds();
  nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
  OK(aclrtEventElapsedTime(&elapsed, start, end));
  CHECK(elapsed >= 100 && (double)elapsed <= after - before + 0.01);
  end_pair(pair);
}

static void a_plain_event_with_no_record_holds_up_nothing(void) {
  const aclrtStream stream = new_stream();
  const aclrtEvent event = new_event();
  CHECK(is_complete(event));
  OK(aclrtSynchronizeEvent(event));
  OK(aclrtStreamWaitEvent(stream, event));
  OK(aclrtDestroyStream(stream));
}

// This is how a program holds a stream back while it queues the work that it wants to time.
static void a_sync_event_holds_a_stream_until_its_next_record(void) {
  const aclrtStream held = new_stream();
  const aclrtStream releasing = new_stream();
  const aclrtEvent gate = new_event_with(ACL_EVENT_SYNC);
  const aclrtEvent passed = new_event();
  char steps[3] = {0};
  set_variable("HCCL_EXEC_TIMEOUT", "0");
  for (int i = 0; i < 2; ++i) {
    OK(aclrtStreamWaitEvent(held, gate));
    OK(aclrtResetEvent(gate, held));
    OK(aclrtMemsetAsync(&steps[i], 1, 1, 1, held));
    if (i == 0) OK(aclrtRecordEvent(passed, held));
  }
  expect_busy(held);
  CHECK(steps[0] == 0);
  OK(aclrtRecordEvent(gate, releasing));
  OK(aclrtSynchronizeEvent(passed));
  expect_busy(held);
  CHECK(steps[0] == 1 && steps[1] == 0);
  OK(aclrtRecordEvent(gate, releasing));
  OK(aclrtSynchronizeStream(held));
  CHECK(steps[1] == 1);

  // The last reset cancelled the last record, so this wait blocks. Without a reset, one record satisfies
  // every later wait.
  OK(aclrtStreamWaitEvent(held, gate));
  expect_busy(held);
  OK(aclrtRecordEvent(gate, releasing));
  OK(aclrtStreamWaitEvent(held, gate));
  OK(aclrtDestroyStream(held));
  OK(aclrtDestroyStream(releasing));
}

static void a_wait_for_a_record_that_never_comes_fails(void) {
  const aclrtStream stream = new_stream();
  const aclrtEvent destroyed = new_event_with(ACL_EVENT_SYNC);
  OK(aclrtStreamWaitEvent(stream, destroyed));
  OK(aclrtDestroyEvent(destroyed));
  FAILS(aclrtSynchronizeStream(stream), ACL_ERROR_RT_FAILURE, "destroyed before it was recorded");
  set_variable("HCCL_EXEC_TIMEOUT", "0.1");
  OK(aclrtStreamWaitEvent(stream, new_event_with(ACL_EVENT_SYNC)));
  FAILS(aclrtDestroyStream(stream), ACL_ERROR_RT_FAILURE, "not recorded within HCCL_EXEC_TIMEOUT");
}

static void a_failure_reaches_whoever_waits_for_the_event(void) {
  const Pair pair = make_pair();
  const aclrtStream reader = new_stream();
  const aclrtEvent start = new_event();
  const aclrtEvent received = new_event();
  const char* const cause = "sent 1 elements to a receive of 2";
  int32_t values[3] = {0};
  float elapsed = 0;
  OK(aclrtRecordEvent(start, pair.streams[1]));
  OK(HcclSend(values, 1, HCCL_DATA_TYPE_INT32, 1, pair.comms[0], pair.streams[0]));
  OK(HcclRecv(values + 1, 2, HCCL_DATA_TYPE_INT32, 0, pair.comms[1], pair.streams[1]));
  OK(aclrtRecordEvent(received, pair.streams[1]));
  OK(aclrtStreamWaitEvent(reader, received));
  FAILS(aclrtDestroyStream(reader), ACL_ERROR_RT_FAILURE, cause);
  OK(aclrtSynchronizeEvent(start));
  FAILS(aclrtSynchronizeEvent(received), ACL_ERROR_RT_FAILURE, cause);
  FAILS(aclrtEventElapsedTime(&elapsed, start, received), ACL_ERROR_RT_FAILURE, cause);
  FAILS(aclrtSynchronizeStream(pair.streams[1]), ACL_ERROR_RT_FAILURE, cause);
  const aclError sent = aclrtSynchronizeStream(pair.streams[0]);
  CHECK(sent == ACL_SUCCESS || sent == ACL_ERROR_RT_FAILURE);
  end_pair(pair);
}

static void a_record_cannot_overtake_a_groups_operations(void) {
  const Pair pair = make_pair();
  const aclrtEvent event = new_event();
  int32_t values[2] = {1, 2};
  OK(HcclGroupStart());
  OK(add(&values[0], pair.comms[0], pair.streams[0]));
  FAILS(aclrtRecordEvent(event, pair.streams[0]), ACL_ERROR_INVALID_PARAM, "Record after HcclGroupEnd");
  OK(aclrtRecordEvent(event, pair.streams[1]));
  OK(add(&values[1], pair.comms[1], pair.streams[1]));
  OK(HcclGroupEnd());
  OK(aclrtRecordEvent(event, pair.streams[0]));
  OK(aclrtSynchronizeEvent(event));
  CHECK(values[0] == 3);
  end_pair(pair);
}

static void bad_arguments(void) {
  const int invalid = ACL_ERROR_INVALID_PARAM;
  const aclrtEvent timer = new_event_with(ACL_EVENT_TIME_LINE | ACL_EVENT_CAPTURE_STREAM_PROGRESS);
  aclrtEvent gate = new_event_with(ACL_EVENT_SYNC);
  float elapsed = 0;
  FAILS(aclrtCreateEvent(NULL), invalid, "event is null");
  FAILS(aclrtCreateEventWithFlag(&gate, 0), invalid, "flag is 0");
  FAILS(aclrtCreateEventWithFlag(&gate, 0x21), invalid, "flag is 33");
  FAILS(aclrtRecordEvent(NULL, NULL), invalid, "event is null");
  FAILS(aclrtRecordEvent(timer, gate), invalid, "stream is no handle");
  FAILS(aclrtResetEvent(gate, timer), invalid, "stream is no handle");
  FAILS(aclrtStreamWaitEvent(NULL, timer), invalid, "without ACL_EVENT_SYNC");
  FAILS(aclrtResetEvent(timer, NULL), invalid, "without ACL_EVENT_SYNC");
  FAILS(aclrtEventElapsedTime(&elapsed, gate, timer), invalid, "without ACL_EVENT_TIME_LINE");
  FAILS(aclrtEventElapsedTime(NULL, timer, timer), invalid, "ms is null");
  FAILS(aclrtQueryEventStatus(timer, NULL), invalid, "status is null");
  OK(aclrtDestroyEvent(gate));
  FAILS(aclrtDestroyEvent(gate), invalid, "destroyed");
  FAILS(aclrtSynchronizeEvent(gate), invalid, "destroyed");
}

const Case cases[] = {CASE(a_wait_orders_one_stream_after_another),
                      CASE(a_wait_keeps_the_record_that_it_was_given),
                      CASE(the_host_waits_only_for_the_work_before_the_record),
                      CASE(elapsed_time_is_the_streams),
                      CASE(a_plain_event_with_no_record_holds_up_nothing),
                      CASE(a_sync_event_holds_a_stream_until_its_next_record),
                      CASE(a_wait_for_a_record_that_never_comes_fails),
                      CASE(a_failure_reaches_whoever_waits_for_the_event),
                      CASE(a_record_cannot_overtake_a_groups_operations),
                      CASE(bad_arguments),
                      {0}};
