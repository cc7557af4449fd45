#!/usr/bin/env bash
# A job on several hosts gives the same bits whatever round trip it measures.
source "$(dirname "$0")/../../support/common.sh"
# With these figures, every machine chooses the same algorithms.
export TROUPE_PLATFORM=network_bandwidth=10Gbit,vector_bytes=32

# run_job NAME SHAPE ROUND_TRIP_MS leaves the job's lines in NAME.results and NAME.algorithms.
run_job() {
  "$HOSTS" true 2>err || skip "$(cat err)"
  expect_status 0 "$HOSTS" --shape "$2" --round-trip "$3" --link 10000 "$PROGRAM"
  grep ^result out | sort >"$1.results"
  grep ^algorithm out >"$1.algorithms"
}

expect_same_bits_on() {
  run_job near "$1" 0.2
  run_job far "$1" 50
  diff near.results far.results || fail "the round trip changed a result"
  ! cmp -s near.algorithms far.algorithms || fail "the round trip changed no algorithm"
  expect_in far.algorithms mesh_ring_order
}

test_four_hosts_give_the_same_bits_near_and_far() {
  expect_same_bits_on 1+1+1+1
  # Another order does show in the results, so the comparison above means something.
  TROUPE_ALGORITHM=all_reduce=mesh_two_shot run_job forced 1+1+1+1 0.2
  ! cmp -s near.results forced.results || fail "the results do not depend on the order"
}

test_three_unequal_hosts_give_the_same_bits_near_and_far() {
  expect_same_bits_on 3+2+1
}

run_test "$@"
