#!/usr/bin/env bash
source "$(dirname "$0")/../support/common.sh"

has_lines() { (($(grep -c -- "$2" out) >= $1)); }

expect_learnt() {
  awk '/ loss / { loss = $4 } END { exit !(loss ~ /^[0-9.]+$/ && loss < 2.8) }' out || fail "it has not learnt"
}

# Each start of a rank writes its process id to a file.
test_trains_on_while_each_rank_is_killed_and_rejoins() {
  cat >rank.sh <<'RANK'
for flag in '' --rejoin; do
  troupe-elastic $flag "$TEXT" 800 &
  echo $! >"process.$RANK"
  wait $! && exit
done
RANK
  troupe run -n 3 -- sh rank.sh >out 2>err &
  local job=$! rank
  for rank in 0 1 2; do
    eventually has_lines $((rank + 1)) "on 3 ranks"
    kill -KILL "$(cat "process.$rank")"
  done
  expect_exit_of 0 "$job"
  expect_in err "rank 0 died"
  has_lines 3 "on 2 ranks" || fail "it did not go on with two ranks"
  expect_in out "identical replicas: 3"
  expect_learnt
}

test_finishes_without_a_rank_that_stays_dead() {
  # shellcheck disable=SC2016
  troupe run -n 3 --keep-going -- sh -c 'echo $$ >process.$RANK; exec troupe-elastic "$TEXT" 400' >out 2>err &
  local job=$!
  eventually has_lines 1 "on 3 ranks"
  kill -KILL "$(cat process.1)"
  expect_exit_of 137 "$job"
  expect_in out "identical replicas: 2"
  expect_not_in err "exited with status"
  expect_learnt
}

run_test "$@"
