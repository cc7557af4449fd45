#!/usr/bin/env bash
# The round trip that a job measures when it joins.
# shellcheck source=tests/support/common.sh
source "$(dirname "$0")/../../support/common.sh"

# measure MS runs five ranks on three hosts with that round trip, and sets `job` and `host` to what all print.
measure() {
  local status=0
  "$HOSTS" --shape 2+2+1 --round-trip "$1" "$RANK_PROGRAM" >out 2>err || status=$?
  ((status != 77)) || skip "$(cat err)"
  expect_equal "$status $(wc -l <out)" "0 5"
  expect_equal "$(sort -u out | wc -l)" 1
  read -r job host <out
}

test_all_ranks_agree_on_the_delay_between_hosts() {
  measure 100
  # The switch never delivers early, but a busy machine may run it late.
  ((job >= 99000 && job < 190000)) || fail "the job measured $job us"
  expect_equal "$host" 0
}

test_one_host_has_none_even_over_tcp() {
  TROUPE_TRANSPORT=tcp expect_status 0 troupe run -n 2 -- "$RANK_PROGRAM"
  expect_equal "$(sort -u out)" "0 0"
}

run_test "$@"
