#!/usr/bin/env bash
source "$(dirname "$0")/../support/common.sh"

expect_last_loss_below() {
  awk -v limit="$1" '/^step/ { loss = $4 } END { exit !(loss ~ /^[0-9.]+$/ && loss < limit) }' out ||
    fail "the loss is not below $1"
}

# Guessing by how often each byte occurs would score 3.07 on this text.
test_learns_from_context() {
  expect_status 0 troupe run -n 2 -- troupe-train "$TEXT" 300
  expect_last_loss_below 2.4
  expect_in out "identical replicas: 2"
}

# One set of weights fits both texts only if each rank learns from the other.
test_learns_from_other_ranks() {
  echo -n aaaaaaaa >text.0
  echo -n bbbbbbbb >text.1
  # shellcheck disable=SC2016
  expect_status 0 troupe run -n 2 -- sh -c 'exec troupe-train text.$RANK 50'
  expect_last_loss_below 0.5
  expect_in out "identical replicas: 2"
}

test_repeats_exactly() {
  troupe run -n 3 -- troupe-train "$TEXT" 20 >first
  expect_status 0 troupe run -n 3 -- troupe-train "$TEXT" 20
  cmp first out
}

test_takes_any_bytes() {
  for bytes in 'x' '\xff\0\xfe\r\n'; do
    printf '%b' "$bytes" >input
    expect_status 0 troupe run -n 3 -- troupe-train input 50
    expect_last_loss_below 0.5
  done
}

test_names_bad_input() {
  expect_status 1 troupe-train missing
  expect_in err "cannot read missing: No such file"
  touch empty
  expect_status 1 troupe-train empty
  expect_in err "empty is empty"
  expect_status 1 troupe-train .
  expect_in err ". is a directory"
  expect_status 1 troupe-train /dev/zero
  expect_in err "/dev/zero is larger than 128 MiB"
  expect_status 1 troupe-train "$TEXT" 1e3
  expect_in err 'STEPS is "1e3"'
}

run_test "$@"
