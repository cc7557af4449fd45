#!/usr/bin/env bash
# How `troupe queue get` handles streams that end, break off, or arrive out of order.
source "$(dirname "$0")/../support/gateway.sh"
a=$name/a

start_queue() { start_gateway "\"queues\": [{\"name\": \"a\", \"replacement_timeout\": $1}]"; }

# Sets $doomed to a producer that has sent 1 to 3 of a longer stream, and $getter to a reader that has them.
start_half_a_stream() {
  troupe queue get "$a" >got 2>complaint &
  getter=$!
  mkfifo pipe
  troupe queue put "$a" --end <pipe &
  doomed=$!
  exec 3>pipe
  seq 3 >&3
  eventually has_lines got 3
}

test_each_run_gets_its_own_lines() {
  start_queue 10
  for run in 1 2 3; do
    eventually has_clients 0
    troupe queue get "$a" >got &
    eventually has_clients 1
    seq -f "$run.%g" 50 | tee sent | troupe queue put "$a" --end
    expect_exit_of 0 $!
    cmp sent got
  done
}

test_streams_that_wait_stay_apart() {
  start_queue 10
  for run in 1 2 3; do seq $run | troupe queue put "$a" --end; done
  for run in 1 2 3; do
    expect_status 0 troupe queue get "$a"
    seq $run | cmp - out
  done
}

test_streams_stay_apart_just_after_a_restart() {
  start_queue 10
  seq 1 | troupe queue put "$a" --end
  restart_gateway KILL
  for run in 2 3; do seq $run | troupe queue put "$a" --end; done
  for run in 1 2 3; do
    expect_status 0 troupe queue get "$a"
    seq $run | cmp - out
  done
}

test_a_reader_fails_when_its_only_producer_dies() {
  start_queue 0.2
  start_half_a_stream
  kill -KILL $doomed
  expect_exit_of 1 $getter
  expect_in complaint "after 3 messages"
  expect_in complaint producer
}

test_a_reader_fails_when_one_of_two_producers_dies() {
  start_queue 0.2
  start_half_a_stream
  seq 4 5 | troupe queue put "$a" --end
  kill -KILL $doomed
  expect_exit_of 1 $getter
  seq 5 | cmp - got
  expect_in complaint "after 5 messages"
}

test_a_replacement_finishes_the_stream() {
  start_queue 100
  start_half_a_stream
  kill -KILL $doomed
  eventually status_has '.clients | length == 1 and (.[0].blocked_by | test("producer"))'
  expect_status 0 troupe status "$name"
  expect_not_in out "Nothing is blocked"
  seq 4 5 | troupe queue put "$a" --end
  expect_exit_of 0 $getter
  seq 5 | cmp - got
}

test_a_put_that_fails_ends_the_stream_as_incomplete() {
  start_queue 100
  seq 3 >lines
  expect_status 1 troupe queue put "$a" --end lines absent lines
  expect_in err "cannot read absent"
  expect_in err "The queue got 3 messages, and the stream has ended as incomplete"
  expect_status 1 troupe queue get "$a"
  cmp lines out
  # The next stream is whole again.
  troupe queue put "$a" --end lines
  expect_status 0 troupe queue get "$a"
}

test_a_late_message_is_reported() {
  start_gateway '"queues": [{"name": "done"}, {"name": "a"}], "routes": [{"from": "order", "to": "a"}],
    "groups": [{"name": "order", "members": ["done"], "gap_timeout": 0.05}]'
  echo second | troupe queue put "$name/done" --transaction 2
  eventually queue_has a '.depth == 1'
  echo first | troupe queue put "$name/done" --transaction 1 --end
  expect_status 1 troupe queue get "$a" --json
  expect_equal "$(jq -r '.payload, .late' out | xargs)" "second false first true"
  expect_in err "message 2 is out of order: its transaction, 1, came late"
}

run_test "$@"
