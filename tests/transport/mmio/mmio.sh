#!/usr/bin/env bash
here=$(realpath "$(dirname "$0")")
source "$here/../../support/common.sh"
export TROUPE_TRANSPORT=mmio TROUPE_MMIO_PATH=region

make_region() { head -c 4M /dev/urandom >region; }

test_troupe_run_starts_the_ranks() {
  make_region
  expect_status 0 troupe run -n 3 -- "$RANK_PROGRAM"
}

test_troupe_bench_needs_no_root() {
  make_region
  local bench=(troupe bench all_reduce -b 8 -e 1M -f 30 -n 2 -w 1 -c 2)
  TROUPE_LOG=info expect_status 0 "${bench[@]}" -p 2
  expect_in err "uses mmio"
  RANK=1 WORLD_SIZE=2 "${bench[@]}" &
  RANK=0 WORLD_SIZE=2 expect_status 0 "${bench[@]}"
  expect_exit_of 0 $!
}

test_windows_channels_and_tiles_work() {
  make_region
  TEST_TRANSPORT=mmio TROUPE_TUNING=off expect_status 0 "$API_TEST" \
    --gtest_filter='In/Windows.*:In/OneSided.*:In/Tiled.*'
  expect_in out "OK ] In/OneSided."
}

test_a_host_rank_and_a_guest_rank_share_a_pci_bar() {
  make_region
  export WORLD_SIZE=2 TROUPE_TIMEOUT=170
  RANK=0 "$RANK_PROGRAM" >&2 &
  local host=$! status=0
  # shellcheck disable=SC2016 # the guest's shell expands these
  WINDOW=region LIMIT_S=170 "$here/../../support/guest.sh" bash -c \
    'RANK=1 WORLD_SIZE=2 TROUPE_TRANSPORT=mmio TROUPE_MMIO_PATH=$WINDOW_BAR TROUPE_LOG=info exec "$0"' \
    "$RANK_PROGRAM" >out 2>err || status=$?
  ((status != 77)) || skip "$(<err)"
  expect_equal $status 0
  expect_in out "uses mmio"
  expect_exit_of 0 $host
}

run_test "$@"
