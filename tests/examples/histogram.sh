#!/usr/bin/env bash
source "$(dirname "$0")/../support/gateway.sh"

test_agrees_with_od() {
  expect_status 0 troupe-histogram "$TEXT"
  expect_equal "$(<err)" ""
  expect_in out "# $(wc -c <"$TEXT") bytes, $(wc -l <"$TEXT") lines"
  od -An -v -tu1 -w1 "$TEXT" | sort -n | uniq -c | awk '{ print $2, $1 }' | cmp - <(tail -n +2 out)
}

test_sums_the_blocks_of_every_rank() {
  head -c 20000000 < <(yes abc) >letters
  for transport in shm tcp; do
    for ranks in 1 3; do
      TROUPE_TRANSPORT=$transport expect_status 0 troupe-histogram letters $ranks
      expect_equal "$(xargs <out)" \
        "# 20000000 bytes, 5000000 lines, 2 bits of entropy a byte 10 5000000 97 5000000 98 5000000 99 5000000"
    done
  done
}

test_runs_side_by_side_on_an_empty_file() {
  touch empty
  troupe-histogram empty 2 >other &
  expect_status 0 troupe-histogram empty 2
  expect_exit_of 0 $!
  expect_equal "$(<out)" "# 0 bytes, 0 lines, 0 bits of entropy a byte"
  cmp out other
}

test_fails_when_a_rank_dies() {
  # Nothing writes to the pipe, so the program keeps waiting for input.
  mkfifo pipe
  mkdir tmp
  # A surviving rank may write a failure record, which goes under TMPDIR by default and is meant to stay.
  TMPDIR=$PWD/tmp TROUPE_RECORD=$PWD/failures.log troupe-histogram pipe 2 >out 2>err &
  local run=$! children
  find_child $run printer
  children=$(pgrep -d , -P $run)
  find_child $run rank-1
  kill -KILL "$child"
  expect_exit_of 1 $run
  expect_in err rank-
  expect_equal "$(<out)" ""
  are_gone "$children" || fail "a process was left"
  is_empty tmp || fail "the state was left"
  is_empty "$XDG_STATE_HOME" || fail "it used the user's state folder"
}

test_names_bad_arguments() {
  expect_status 2 troupe-histogram
  expect_status 1 troupe-histogram absent
  expect_in err "cannot read absent"
  expect_status 1 troupe-histogram "$TEXT" 0
  expect_in err 'RANKS is "0"'
}

run_test "$@"
