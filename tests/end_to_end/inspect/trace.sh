#!/usr/bin/env bash
# The trace files that TROUPE_TRACE turns on.
source "$(dirname "$0")/support.sh"
export TROUPE_TRACE=trace-%r.json

manual=$(realpath "$(dirname "$0")/../../../docs/hangs.md")

# Merges the traces into job.json, with the command that the manual gives.
merge() {
  local command
  command=$(grep '> job.json$' "$manual") || fail "the manual has no command that merges traces"
  bash -ec "$command"
}

calls_in() { jq -r '[.[] | select(.cat == "call") | .ph + " " + .name] | join(", ")' "$1"; }

# The arguments are the phases with which a small collective begins and ends.
check_a_whole_job() {
  local b=$1 e=$2
  play 0 2 sum:2 send:1 count:500000 send:1 sum:1 split:0 barrier close
  play 1 2 sum:2 recv:0 count:500000 recv:0 sum:1 split:0 barrier close
  expect_all_to_end
  local sum="$b all_reduce, $e all_reduce"
  expect_equal "$(calls_in trace-1.json)" \
    "$sum, $sum, b recv, e recv, b recv, e recv, B all_reduce, E all_reduce, $b split, $e split, $b barrier, $e barrier"
  expect_true trace-0.json '[.[] | select(.name == "thread_name").args.name | sub(" [0-9a-f]+,"; ",")] ==
    ["world, rank 0: collectives", "world, rank 0: messages", "split, rank 0: collectives", "split, rank 0: messages"]'
  expect_true trace-0.json '[.[] | select(.cat == "step" and .name == "reduce").args.count] | add >= 250000'
  # Each step of a collective lies within its call.
  expect_true trace-0.json '[.[] | select(.tid == 1 and (.cat == "call" or .cat == "step"))] | sort_by(.ts) |
    map(.ph) | join("") | test("^(BX+E|bX+e)+$")'
  merge
  cmp <(jq -c . job.json) <(jq -cs add trace-0.json trace-1.json)
  # Every frame that arrived was sent once, earlier, by the other process.
  expect_true job.json '[.[] | select(.cat == "frame")] | group_by(.bind_id) | map(select(any(.flow_in)) | sort_by(.ts)) |
    length > 10 and all(length == 2 and .[0].flow_out and .[0].pid != .[1].pid and .[0].args == .[1].args)'
}

test_shows_calls_steps_and_frames_over_shared_memory() {
  TROUPE_TRANSPORT=shm check_a_whole_job B E
}

test_shows_calls_steps_and_frames_over_tcp_and_mailboxes() {
  TROUPE_TRANSPORT=tcp TROUPE_DISPATCH=mailbox check_a_whole_job b e
}

test_serves_after_a_kill_and_after_a_failure() {
  play 0 2 sum:1 barrier
  play 1 2 sum:1 await:go barrier await:never
  eventually grep -qs '"name":"barrier"' trace-0.json
  kill_rank 0
  merge
  jq 'map(select(.pid % 100000 == 0))' job.json >killed.json
  expect_equal "$(calls_in killed.json)" "B all_reduce, E all_reduce, B barrier"
  touch go
  eventually test -s said-1
  kill_rank 1
  merge
  jq 'map(select(.pid % 100000 == 1))' job.json >failed.json
  expect_true failed.json 'any(.name == "error" and (.args.detail | startswith("rank 0 died")))'
}

# A kill can stop a write at any byte, even after an inner object, where the line looks whole.
test_merges_a_trace_that_ends_within_a_line() {
  play 0 2 send:1 close
  play 1 2 recv:0 close
  expect_all_to_end
  local line events
  line=$(grep -m1 '"id2".*},"args"' trace-0.json)
  sed -i '$d' trace-0.json
  events=$(cat trace-?.json | grep -c '"pid"')
  mv trace-0.json whole
  for torn in '{' "${line:0:30}" "${line%%\"args\"*}" "${line%\},}"; do
    { cat whole && echo -n "$torn"; } >trace-0.json
    merge
    expect_true job.json "length == $events and all(has(\"ph\"))"
  done
}

test_gives_a_failed_call_its_error() {
  play 0 2 listen:1 barrier
  play 1 2 await:go abort await:never
  eventually grep -qs '"name":"barrier"' trace-0.json
  touch go
  expect_exit_of 0 "${pids[0]}"
  expect_true trace-0.json '[.[] | select(.args.error == "rank 1 aborted the communicator").name] == ["barrier", "recv"]'
}

test_never_overwrites_a_trace() {
  expect_status 0 "$PLAYER" join sum:1 drop threads:2 join sum:2
  expect_equal "$(echo trace*)" "trace-0.json trace-0.json.1 trace-0.json.2 trace-1.json"
  expect_equal "$(calls_in trace-0.json.1)" "B all_reduce, E all_reduce"
  expect_equal "$(calls_in trace-0.json.2)" ""
  expect_true trace-0.json '[.[] | select(.ph == "B")] | length == 2'
}

test_adds_the_rank_to_a_name_without_one() {
  TROUPE_TRACE=plain.json expect_status 0 "$PLAYER" threads:2
  expect_equal "$(echo plain*)" "plain-0.json plain-1.json"
}

test_takes_little_memory_however_long() {
  peak() { awk '/^VmHWM/ { print $2 }' "/proc/${pids[0]}/status"; }
  play 0 1 sum:1000 touch:warm await:go sum:100000 touch:finished await:never
  eventually test -e warm
  local before
  before=$(peak)
  touch go
  eventually test -e finished
  (($(stat -c %s trace-0.json) > 16 << 20)) || fail "the trace is too small to tell"
  ! grep -qE '__[at]san_init' "$PLAYER" || skip "a sanitizer holds on to freed memory"
  (($(peak) - before < 4096)) || fail "it grew from $before to $(peak) KiB"
}

test_that_cannot_be_made_fails_the_join() {
  TROUPE_TRACE=no/such/%r expect_status 1 "$PLAYER" join
  expect_in err 'cannot create "no/such/0" for TROUPE_TRACE'
  mkdir trace-0.json
  expect_status 1 "$PLAYER" join
  expect_in err "is no plain file"
}

test_that_outgrows_its_limit_ends_alone() {
  ulimit -f 4096
  expect_status 0 "$PLAYER" join sum:50000 close
  expect_equal "$(<out)" ""
  expect_equal "$(grep -c 'the trace ends early' err)" 1
}

run_test "$@"
