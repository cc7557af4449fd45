#!/usr/bin/env bash
source "$(dirname "$0")/../support/common.sh"

# After two steps the first row has (100 + 25 + 25) / 4 degrees, and the second 25 / 4.
test_halo_takes_heat_across_a_border() {
  expect_status 0 troupe run -n 7 -- troupe-halo 7 2
  expect_in out "row 0: 37.5 degrees"
  expect_in out "row 1: 6.25 degrees"
}

test_halo_gives_one_result_on_any_ranks_and_transport() {
  troupe-halo 50 400 >alone
  for transport in shm tcp; do
    for ranks in 2 3 7; do
      TROUPE_TRANSPORT=$transport expect_status 0 troupe run -n $ranks -- troupe-halo 50 400
      expect_equal "$(<out)" "$(<alone)"
    done
  done
}

test_overlap_prints_both_times_of_equal_products() {
  expect_status 0 troupe run -n 3 -- troupe-overlap 301 20
  expect_equal "$(grep -cE '^with(out)? overlap +[0-9.]+ ms$' out)" 2
  expect_in out "the products are equal"
}

test_bad_arguments_are_named() {
  expect_status 1 troupe-halo 0
  expect_in err 'SIDE is "0"'
  expect_status 1 troupe-overlap 8 x
  expect_in err 'DEPTH is "x"'
}

run_test "$@"
