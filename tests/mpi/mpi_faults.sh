#!/usr/bin/env bash
# What an MPI job does when one of its ranks goes wrong. In programs/faults.c, that is always rank 1.
source "$(dirname "$0")/../support/common.sh"
need jq pgrep
unset TROUPE_TIMEOUT
export TROUPE_RECORD=off

# A job that hangs gives the status 124, which no test expects.
job() { timeout 60 troupe run --no-bind --grace 0.2 -n 3 "${@:2}" -- "$FAULTS" "$1"; }

# The launcher names a rank that ends, so only the lines that name the MPI function show what the library knew.
expect_blame_of_rank_1() {
  grep -E '[Rr]ank [02]\b.*MPI_Allreduce|MPI_Allreduce.* rank [02]\b' err | grep -qE '\brank 1\b' ||
    fail "no other rank's error names rank 1"
  expect_not_in out finished
}

test_a_killed_rank_is_named() {
  expect_status 137 job killed --keep-going
  expect_blame_of_rank_1
}

test_a_rank_that_exits_without_finalizing_is_named() {
  expect_status 1 job exits
  expect_blame_of_rank_1
}

test_a_stopped_rank_is_named() {
  TROUPE_PEER_TIMEOUT=3 expect_status 1 job stopped
  expect_blame_of_rank_1
}

test_a_mismatched_collective_is_named() {
  for fault in other_count other_call; do
    expect_status 1 job $fault
    expect_blame_of_rank_1
  done
}

test_a_bad_argument_is_fatal_by_default() {
  expect_status 1 job bad_argument
  grep -q 'MPI_Send.*\b7\b' err || fail "the call and its argument are not named"
  expect_not_in out finished
}

test_the_code_of_an_abort_is_the_jobs_status() {
  expect_status 42 job aborts
  expect_in err MPI_Abort
  expect_in log "the reason"
  expect_not_in out finished
}

# The status also lists the jobs of other tests, so this one is picked by a rank's process id.
status_blames_rank_1() {
  local pid
  pid=$(pgrep -n -P "$launcher") && troupe status --json 2>/dev/null |
    jq --argjson pid "$pid" '.jobs[] | select(any(.ranks[]; .pid == $pid))' >out &&
    [[ $(jq -c .holdups out) == '[{"by":1,"waiting":[0,2]}]' ]]
}

test_a_late_rank_shows_in_the_status_and_is_waited_for() {
  troupe run --no-bind -n 3 -- "$FAULTS" late >results 2>err &
  launcher=$!
  eventually status_blames_rank_1
  expect_in out all_reduce
  troupe status | awk -v job="$(jq -r .id out)" '$1 == "job" { ours = $2 == job } ours' >table
  expect_in table "Rank 1 holds up"
  expect_not_in table "split communicator"
  touch go
  expect_exit_of 0 $launcher
  expect_equal "$(uniq -c results | xargs)" "3 finished with 3"
}

test_a_late_rank_is_named_after_a_timeout_that_the_user_sets() {
  TROUPE_TIMEOUT=5 expect_status 1 job late
  expect_in err "timed out"
  expect_blame_of_rank_1
}

test_survivors_revoke_agree_and_shrink() {
  expect_status 137 job recover --keep-going
  expect_equal "$(uniq -c out | xargs)" "2 the receive failed, agreed on 2, 2 ranks sum to 2"
  expect_not_in err "exited with"
}

run_test "$@"
