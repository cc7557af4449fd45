#!/usr/bin/env bash
source "$(dirname "$0")/../support/gateway.sh"
a=$name/a

start_queue() { start_gateway "\"queues\": [{\"name\": \"a\"${1:+, $1}}]"; }

test_carries_any_bytes() {
  start_queue
  printf 'plain\n\n\0\377\r\n \t\nlast' | troupe queue put "$a" --end
  expect_status 0 troupe queue get "$a"
  printf 'plain\n\n\0\377\r\n \t\nlast\n' | cmp - out
}

test_carries_many_lines_through_a_small_queue() {
  start_gateway '"queues": [{"name": "in", "depth": 8}, {"name": "a"}], "routes": [{"from": "in", "to": "a"}]'
  { seq 50000 && head -c 3000000 /dev/zero && seq 10; } >lines
  troupe queue put "$name/in" --end --flush <lines &
  expect_status 0 troupe queue get "$a"
  expect_exit_of 0 $!
  cmp lines out
}

test_holds_no_line_back() {
  start_queue
  mkfifo pipe
  troupe queue get "$a" >got &
  local getter=$!
  troupe queue put "$a" --end <pipe &
  exec 3>pipe
  for line in 1 2 3; do
    echo $line >&3
    eventually has_lines got $line
  done
  exec 3>&-
  expect_exit_of 0 $getter
}

test_count_leaves_the_rest() {
  start_queue '"max_deliveries": 1, "depth": 1000'
  seq 1000 | troupe queue put "$a" --end
  for count in 0 1 300 690; do troupe queue get "$a" --count $count >>got; done
  expect_status 1 troupe queue get "$a" --count 10
  expect_in err "the stream ended after 9 of 10 messages"
  cat got out | cmp - <(seq 1000)
}

test_times_out() {
  start_queue
  seq 2 | troupe queue put "$a"
  expect_status 1 troupe queue get "$a" --timeout 1
  expect_equal "$(xargs <out)" "1 2"
  expect_in err "nothing came for 1 s, after 2 messages"
}

test_keeps_what_could_not_be_written() {
  start_queue
  seq 5 | troupe queue put "$a" --end
  ! troupe queue get "$a" >/dev/full 2>err || fail "it wrote to a full device"
  expect_in err "cannot write standard output: No space"
  ! troupe queue get "$a" >&- 2>err || fail "it wrote to a closed stream"
  expect_in err "cannot write standard output: Bad file"
  expect_status 0 troupe queue get "$a"
  seq 5 | cmp - out
}

test_flush_fails_if_messages_were_dropped() {
  start_queue '"depth": 2, "when_full": "overwrite"'
  seq 5 | troupe queue put "$a" --flush 2>complaint &
  eventually queue_has a '.dropped == 3'
  expect_status 0 troupe queue get "$a" --count 2
  expect_exit_of 1 $!
  expect_in complaint "2 messages acknowledged, 0 dead-lettered, 3 dropped"
}

test_takes_a_line_at_the_limit_and_no_longer() {
  start_queue
  head -c 64M /dev/zero | troupe queue put "$a"
  expect_equal "$(troupe queue get "$a" --count 1 | wc -c)" $((64 * 1024 * 1024 + 1))
  # The second line never ends.
  expect_status 1 troupe queue put "$a" < <(echo first && cat /dev/zero)
  expect_in err "line 2 is longer than a message may be (64 MiB)"
  expect_in err "The queue got 1 message"
  queue_has a '.depth == 1' || fail "the first line was not sent"
}

test_fails_when_the_gateway_stays_dead() {
  export TROUPE_RECONNECT_TIMEOUT=0.5
  start_gateway '"queues": [{"name": "a", "depth": 2}, {"name": "b"}]'
  seq 10 | troupe queue put "$a" 2>put.err &
  local putter=$!
  troupe queue get "$name/b" 2>get.err &
  eventually status_has '.clients | length == 2'
  kill -KILL $gateway
  expect_exit_of 1 $!
  expect_exit_of 1 $putter
  expect_in put.err "$name"
  expect_in get.err "$name"
}

test_rides_through_a_restart() {
  start_gateway '"drain_timeout": 0, "queues": [{"name": "a"}]'
  mkfifo pipe
  troupe queue get "$a" >got &
  local getter=$!
  troupe queue put "$a" --end <pipe &
  local putter=$!
  # Feed the pipe from a separate process, because the restarted gateways would inherit a descriptor of this
  # shell.
  for step in 1 2 3; do
    seq -f "$step.%g" 5
    eventually test -e "restarted.$step"
  done >pipe &
  local step=0
  for signal in TERM KILL TERM; do
    eventually grep -qx "$((++step)).5" got
    restart_gateway $signal
    touch "restarted.$step"
  done
  expect_exit_of 0 $putter
  expect_exit_of 0 $getter
  expect_equal "$(awk '!seen[$0]++' got | xargs)" "$(echo {1..3}.{1..5})"
}

test_takes_a_socket_path() {
  start_gateway '"socket": "door", "queues": [{"name": "a"}]'
  echo hello | troupe queue put ./door/a --end
  expect_status 0 troupe queue get "$PWD/door/a"
  expect_equal "$(<out)" hello
}

test_refuses_bad_usage() {
  expect_refusal subcommand queue
  for place in "$name" "$name/" /a; do expect_refusal "must be GATEWAY/QUEUE" queue get "$place"; done
  expect_refusal '--count is "x"' queue get "$a" --count x
  expect_refusal '--timeout is "0"' queue get "$a" --timeout 0
  expect_refusal --count queue put "$a" --count 1
  expect_refusal "only one of" queue get "$a" --binary --json
  expect_refusal '--transaction is "x"' queue put "$a" --transaction x
  expect_refusal "from 0 to 4294967295" queue put "$a" --label 4294967296
  expect_refusal "--header has 257 bytes" queue put "$a" --header "$(printf %257s '')"
  ! troupe queue get "$a" --wait 0 2>err || fail "there is no such gateway"
  expect_in err "$name"
  start_queue
  expect_refusal absent queue get "$name/absent"
}

run_test "$@"
