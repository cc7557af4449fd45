#!/usr/bin/env bash
# The commands in single quotes are for the worker's shell to expand.
# shellcheck disable=SC2016
source "$(dirname "$0")/../support/gateway.sh"
in=$name/in
out=$name/out

# The arguments are further keys for `in` and for `out`.
start_queues() {
  start_gateway '"drain_timeout": 0, "queues": [{"name": "in"'"${1:+, $1}"'}, {"name": "out"'"${2:+, $2}"'}]'
}

# Messages that are sent to `done` arrive in `out` in the order of their transactions.
start_ordered_pool() {
  start_gateway '"queues": [{"name": "in", "max_deliveries": 2}, {"name": "done"}, {"name": "out"}],
    "groups": [{"name": "order", "members": ["done"]}], "routes": [{"from": "order", "to": "out"}]'
}

expect_results() {
  expect_status 0 troupe queue get "$out"
  expect_equal "$(xargs <out)" "$1"
}

# A command that notes its start in `started`, and then waits for the file `go`.
held=(sh -c 'echo $$ >>started; until [ -e go ]; do sleep 0.02; done; cat')

test_treats_lines_as_a_pipe_does() {
  start_queues
  seq 9 | troupe queue put "$in" --end
  # One message has no result, one an empty line, and one two lines.
  local program='$1 == 2 { next } $1 == 4 { print ""; next } $1 == 6 { print "six" } { print $1 * $1 }'
  expect_status 0 troupe queue work "$in" "$out" -- awk "$program"
  expect_equal "$(<err)" ""
  expect_status 0 troupe queue get "$out"
  seq 9 | awk "$program" | cmp - out
}

test_passes_large_binary_messages_unchanged() {
  start_queues
  { head -c 20M /dev/urandom && echo; } >noise
  touch empty
  troupe queue put "$in" --binary --end noise empty noise
  expect_status 0 troupe queue work "$in" "$out" --binary --keep-empty -- cat
  queue_has out '.received == 3' || fail "the empty message was not sent"
  troupe queue get "$out" --binary | cmp - <(cat noise noise)
}

test_a_command_need_not_read_its_input() {
  start_queues
  head -c 5M /dev/zero | troupe queue put "$in" --binary --end
  expect_status 0 troupe queue work "$in" "$out" -- echo '$HOME;' '[a,b]'
  expect_results '$HOME; [a,b]'
}

test_keeps_the_metadata_and_shows_it_to_the_command() {
  start_queues
  echo x | troupe queue put "$in" --transaction 12 --label 3 --header 'a b' --end
  MESSAGE_LABEL=stale expect_status 0 troupe queue work "$in" "$out" -- \
    sh -c 'troupe status "$0" >/dev/null && env | grep ^MESSAGE_ | sort | xargs' "$name"
  expect_equal "$(<err)" ""
  expect_equal "$(troupe queue get "$out" --json | jq -c '[.transaction, .label, .header, .payload]')" \
    '[12,3,"a b","MESSAGE_DELIVERIES=1 MESSAGE_HEADER=a b MESSAGE_LABEL=3 MESSAGE_TRANSACTION=12"]'
}

test_prints_the_output_if_there_is_no_queue_for_it() {
  start_queues
  seq 3 | troupe queue put "$in" --end
  expect_status 0 troupe queue work "$in" -- sed s/^/line/
  expect_equal "$(xargs <out)" "line1 line2 line3"
  queue_has in '.depth + .unacknowledged == 0' || fail "a message was not acknowledged"
}

test_loses_nothing_when_the_command_fails() {
  start_queues '"max_deliveries": 3'
  seq 100 | troupe queue put "$in" --end --flush 2>complaint &
  expect_status 0 troupe queue work "$in" "$out" --jobs 3 -- sh -c 'read -r n; echo "$n"
    case $n.$MESSAGE_DELIVERIES in 10.*) exit 3 ;; 20.1) kill -KILL $$ ;; esac'
  expect_equal "$(grep -c 'transaction 10 failed at delivery [123]: the command exited with status 3' err)" 3
  expect_in err "transaction 20 failed at delivery 1: the command was killed by signal 9"
  expect_exit_of 1 $!
  expect_in complaint "99 messages acknowledged, 1 dead-lettered"
  troupe queue get "$out" | sort -n | cmp - <(seq 100 | grep -vx 10)
  expect_equal "$(troupe queue get "$name/dead-letters" --json --count 1 | jq -c '[.payload, .dead_letter]')" \
    '["10",{"queue":"in","reason":"returned","attempts":3}]'
}

test_retries_the_last_message_before_it_ends() {
  start_queues
  seq 2 | troupe queue put "$in" --end
  expect_status 0 troupe queue work "$in" "$out" --jobs 4 -- sh -c 'sleep 0.2; [ $MESSAGE_DELIVERIES = 3 ] && cat'
  expect_equal "$(troupe queue get "$out" | sort | xargs)" "1 2"
}

test_too_much_output_is_a_failure() {
  start_queues '"max_deliveries": 1' '"max_bytes": 1000'
  printf '%s\n' yes 'head -c 1001 /dev/zero' 'echo fits' | troupe queue put "$in" --end
  expect_status 0 troupe queue work "$in" "$out" -- sh
  expect_in err "transaction 1 failed at delivery 1: the command wrote more than a message may hold (64 MiB)"
  expect_in err "transaction 2 failed at delivery 1: a message of 1001 bytes"
  expect_results fits
  queue_has dead-letters '.depth == 2' || fail "they are not dead letters"
}

test_stops_if_the_command_cannot_start() {
  start_queues
  seq 20 | troupe queue put "$in" --end
  touch plain
  echo '#!/absent/interpreter' >script
  chmod +x script
  expect_status 127 troupe queue work "$in" "$out" -- absent-program
  expect_in err 'cannot start "absent-program": No such file'
  expect_status 126 troupe queue work "$in" "$out" -- ./plain
  expect_status 127 troupe queue work "$in" "$out" --jobs 4 -- ./script
  expect_status 127 troupe queue work "$in" "$out" --jobs 4 -- sh -c absent-program
  queue_has dead-letters '.received == 0' || fail "a message was dead-lettered"
  expect_status 0 troupe queue work "$in" "$out" -- cat
  troupe queue get "$out" | sort -n | cmp - <(seq 20)
}

test_takes_only_as_many_messages_as_it_has_jobs() {
  start_queues
  seq 10 | troupe queue put "$in" --end
  troupe queue work "$in" "$out" --jobs 3 -- "${held[@]}" &
  eventually has_lines started 3
  queue_has in '.depth == 7 and .unacknowledged == 3' || fail "it took more"
  expect_equal "$(wc -l <started)" 3
  touch go
  expect_exit_of 0 $!
}

test_a_pool_keeps_the_order_despite_a_slow_job() {
  start_ordered_pool
  # The third job waits for the eighth. The fifth always fails, and the sixth has no result.
  local workers=() job='read -r n; touch "ran.$n"
    case $n in 3) until [ -e ran.8 ]; do sleep 0.02; done; sleep 1.5 ;; 5) exit 1 ;; 6) exit 0 ;; esac; echo "$n"'
  for _ in 1 2; do
    troupe queue work "$in" "$name/done" -- sh -c "$job" &
    workers+=($!)
  done
  eventually has_clients 4
  seq 8 | troupe queue put "$in" --end
  expect_results "1 2 3 4 7 8"
  for worker in "${workers[@]}"; do expect_exit_of 0 "$worker"; done
}

test_passes_an_incomplete_end_on() {
  start_queues
  seq 3 | expect_status 1 troupe queue put "$in" --end - absent
  expect_status 1 troupe queue work "$in" "$out" -- cat
  expect_status 1 troupe queue get "$out"
  seq 3 | cmp - out
}

test_tells_its_readers_of_a_dead_producer() {
  start_gateway '"queues": [{"name": "in", "replacement_timeout": 0.1}, {"name": "done", "replacement_timeout": 0.1},
    {"name": "out"}], "groups": [{"name": "order", "members": ["done"]}], "routes": [{"from": "order", "to": "out"}]'
  in=$name/in out=$name/out
  mkfifo pipe
  troupe queue put "$in" --end <pipe &
  exec 3>pipe
  seq 3 >&3
  eventually queue_has in '.depth == 3'
  kill -KILL $!
  expect_status 1 troupe queue work "$in" "$name/done" -- cat
  expect_in err producer
  expect_status 1 troupe queue get "$out"
  seq 3 | cmp - out

  # The stream is still open, so the next run goes on where this one stopped.
  troupe queue work "$in" "$name/done" -- cat &
  seq 4 6 | troupe queue put "$in"
  expect_status 0 troupe queue get "$out" --count 3 --timeout 20
  seq 4 6 | cmp - out
}

test_keeps_a_job_that_outlasts_the_ack_timeout() {
  start_queues '"ack_timeout": 0.1'
  echo 1 | troupe queue put "$in" --end
  expect_status 0 troupe queue work "$in" "$out" --jobs 4 -- sh -c 'sleep 1.5; cat'
  expect_status 0 troupe queue get "$out"
  echo 1 | cmp - out
}

test_serves_stream_after_stream() {
  start_ordered_pool
  troupe queue work "$in" "$name/done" --forever --jobs 2 -- cat &
  for last in 3 0 5; do seq $last | troupe queue put "$in" --end; done
  for last in 3 0 5; do expect_results "$(seq $last | xargs)"; done
  kill -TERM $!
  expect_exit_of 0 $!
}

test_finishes_its_jobs_at_a_signal() {
  start_queues
  seq 5 | troupe queue put "$in" --end
  troupe queue work "$in" "$out" --jobs 2 -- "${held[@]}" 2>notice &
  eventually has_lines started 2
  kill -TERM $!
  eventually grep -q "finishing the running jobs" notice
  touch go
  expect_exit_of 0 $!
  queue_has out '.received == 2' || fail "it did not finish just the running jobs"
  expect_status 0 troupe queue work "$in" "$out" -- cat
  troupe queue get "$out" | sort | cmp - <(seq 5)
}

test_leaves_no_process_when_killed() {
  start_queues
  seq 5 | troupe queue put "$in" --end
  for signal in KILL TERM; do
    rm -f started
    troupe queue work "$in" "$out" --jobs 2 -- sh -c 'sleep 170 & echo $$,$! >>started; wait' 2>notice &
    eventually has_lines started 2
    local children
    children=$(pgrep -d , -P $!),$(paste -sd , started)
    kill -$signal $!
    if [[ $signal == TERM ]]; then
      eventually grep -q "a second signal" notice
      kill -TERM $!
    fi
    expect_exit_of $((128 + $(kill -l $signal))) $!
    eventually are_gone "$children"
  done
  expect_status 0 troupe queue work "$in" "$out" -- cat
  troupe queue get "$out" | sort | cmp - <(seq 5)
}

test_rides_through_a_restart() {
  start_queues
  for signal in TERM KILL; do
    rm -f started go
    seq 20 | troupe queue put "$in" --end
    troupe queue work "$in" "$out" --jobs 2 -- "${held[@]}" &
    local worker=$!
    eventually has_lines started 2
    restart_gateway $signal
    touch go
    expect_exit_of 0 $worker
    expect_status 0 troupe queue get "$out"
    sort -nu out | cmp - <(seq 20)
  done
}

test_sends_to_another_gateway() {
  start_queues
  echo '{"name": "'"$name"'-far", "queues": [{"name": "out"}]}' >far.json
  troupe gateway far.json 2>far.log &
  seq 5 | troupe queue put "$in" --end
  expect_status 0 troupe queue work "$in" "$name-far/out" --wait 60 -- cat
  kill -KILL $!
  wait $! || true
  troupe gateway far.json 2>far.log &
  expect_status 0 troupe queue get "$name-far/out" --wait 60
  seq 5 | cmp - out
}

test_refuses_bad_usage() {
  expect_refusal "IN is required" queue work -- cat
  expect_refusal "name a program" queue work "$in" "$out"
  expect_refusal "must be GATEWAY/QUEUE" queue work "$in" cat
  expect_refusal "the form is" queue work "$in" "$out" cat
  expect_refusal "the form is" queue work "$in" "$out" stray -- cat
  expect_refusal '--jobs is "0"' queue work "$in" --jobs 0 -- cat
  expect_refusal "the same queue" queue work "$in" "$in" -- cat
  expect_refusal "--keep-empty needs" queue work "$in" --keep-empty -- cat
  start_queues
  expect_refusal absent queue work "$in" "$name/absent" -- cat
}

run_test "$@"
