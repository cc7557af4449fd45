#!/usr/bin/env bash
source "$(dirname "$0")/../support/common.sh"

# With an odd side, one cell is at the centre, where the exact solution is 1.
test_finds_the_exact_solution_on_any_ranks_and_transport() {
  for transport in shm tcp; do
    for ranks_and_centre in 1:0 3:1 8:7 12:10; do
      TROUPE_TRANSPORT=$transport expect_status 0 troupe run -n "${ranks_and_centre%:*}" -- troupe-poisson 21
      expect_in out "peak 1.000000000 on rank ${ranks_and_centre#*:}"
      awk '/^largest error/ { small = $3 < 1e-10 } END { exit !small }' out || fail "the error is too large"
    done
  done
}

test_bad_arguments_are_named() {
  expect_status 1 troupe-poisson x
  expect_in err 'SIDE is "x"'
  expect_status 1 troupe run -n 3 -- troupe-poisson 2
  expect_in err 'SIDE is too small'
}

run_test "$@"
