#!/usr/bin/env bash
# Checks each model with spin, using the memory orders that the C++ code has. Then weakens each order in turn,
# and expects spin to find the bug, which shows that the model is sensitive enough.
source "$(dirname "$0")/../support/common.sh"
models=$(realpath "$(dirname "$0")")
sources=$models/../..
declare -A orders

# read_order NAME FILE FUNCTION ACCESS finds the line with ACCESS in that function's definition, and stores
# its memory order in orders[NAME].
read_order() {
  local line
  line=$(awk -v head="$3(" -v access="$4" '
    !end && index($0, head) && /^ *([[][[][a-z:]+]] )?(void|bool) .*\{$/ { end = $0; sub(/[^ ].*/, "}", end) }
    end && index($0, access) { print; exit }
    end && $0 == end { exit }' "$sources/$2")
  [[ $line ]] || fail "$3 in $2 has no $4 any more; make the model follow the code"
  orders[$1]=seq_cst
  if [[ $line =~ memory_order_([a-z_]+) ]]; then orders[$1]=${BASH_REMATCH[1]}; fi
}

read_orders() {
  local link=transport/shm/shm_link.cpp
  read_order STORE_READY $link put ready.store
  read_order LOAD_READY $link has_frame ready.load
  read_order STORE_RELEASED $link release released.store
  read_order LOAD_RELEASED $link poll released.load
  read_order FLUSH_FENCE $link flush atomic_thread_fence
  read_order ARM_FENCE $link request_wakeup atomic_thread_fence
}

# search MODEL [NAME=VALUE] runs spin on a model, with one definition changed if it is given.
search() {
  need spin gcc
  read_orders
  if (($# > 1)); then orders[${2%=*}]=${2#*=}; fi
  local name definitions=()
  for name in "${!orders[@]}"; do definitions+=("-D$name=${orders[$name]}"); done
  expect_status 0 spin "${definitions[@]}" -a "$models/$1.pml"
  expect_status 0 gcc -w -DSAFETY -DMEMLIM=2048 -o pan pan.c
  expect_status 0 ./pan -w20 -b
}

expect_proven() {
  search "$1"
  expect_in out 'errors: 0'
  expect_not_in out 'Search not completed'
  # A thread that could never reach its end would prove nothing.
  expect_not_in out '"-end-"'
  grep 'states, stored' out
}

expect_race() {
  search "$@"
  grep -q 'assertion violated.*touched' out || fail "spin found no data race with $2"
}

expect_hang() {
  search "$@"
  grep -q 'invalid end state (at depth' out || fail "spin found no hang with $2"
}

test_ring_delivers_in_order_with_no_race() {
  expect_proven ring
}

test_ring_needs_each_release_and_acquire() {
  for access in STORE_READY LOAD_READY STORE_RELEASED LOAD_RELEASED; do expect_race ring $access=relaxed; done
}

test_doorbell_loses_no_wake_up() {
  expect_proven doorbell
}

test_doorbell_needs_each_fence_and_step() {
  for change in ARM_FENCE=release FLUSH_FENCE=release NO_POLL_BEFORE_SLEEP=1 NO_WAKING_FOR_CREDIT=1 \
    SAME_NUMBER_FOR_EACH_SLEEP=1; do
    expect_hang doorbell $change
  done
}

test_baton_has_one_holder_and_ends_every_wait() {
  expect_proven baton
}

test_baton_needs_each_step() {
  for change in FINISH_IN_TWO_STEPS=1 NOTIFY_WITHOUT_MUTEX=1 NO_WAKING_OF_THE_HOLDER=1; do
    expect_hang baton $change
  done
}

test_loop_lock_has_one_holder_and_loses_no_contest() {
  expect_proven loop_lock
}

test_loop_lock_needs_its_fence_and_each_check() {
  for change in NO_HEAVY_FENCE=1 NO_CHECK_ON_LEAVING=1; do
    search loop_lock $change
    expect_in out 'assertion violated'
  done
}

run_test "$@"
