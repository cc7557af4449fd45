#!/usr/bin/env bash
# bench/network/hosts.sh, which makes the slow networks of the benchmarks and of other tests.
# shellcheck disable=SC2016
source "$(dirname "$0")/../support/common.sh"

need_hosts() { "$HOSTS" true 2>err || skip "$(cat err)"; }

# A busy machine can only make a call slower, so the lower bounds below always hold.
expect_time_of_at_least() {
  jq -e ".results[0].time_us >= $1 * 1000" out >/dev/null || fail "the call took less than $1 ms"
}

test_each_rank_is_on_its_host() {
  need_hosts
  expect_status 0 "$HOSTS" --shape 2+1 --link 100 --link 10 \
    sh -c 'echo $RANK/$WORLD_SIZE $(ip -4 -o address show scope global | grep -o "10[.0-9]*/24")'
  expect_equal "$(sort out)" "\
0/3 10.77.0.1/24 10.77.1.1/24
1/3 10.77.0.1/24 10.77.1.1/24
2/3 10.77.0.2/24 10.77.1.2/24"
  expect_status 5 "$HOSTS" --hosts 3 sh -c 'exit $((RANK == 1 ? 5 : 0))'
  expect_status 124 "$HOSTS" --time-limit 1 sleep 60
}

test_packets_are_delayed() {
  need jq
  need_hosts
  expect_status 0 "$HOSTS" --hosts 3 --round-trip 40 troupe bench all_reduce -b 64 -e 64 -w 1 -n 5 --json
  expect_time_of_at_least 15
}

# Three hosts send 512 KiB each to one, whose link needs 126 ms for them all.
test_senders_share_the_link_of_their_receiver() {
  need jq
  need_hosts
  expect_status 0 "$HOSTS" --hosts 4 --link 100 \
    troupe bench reduce --algorithm mesh_one_shot -b 512K -e 512K -w 1 -n 3 --json
  expect_time_of_at_least 90
}

test_bad_flags_are_refused() {
  expect_status 2 "$HOSTS" --link fast true
  expect_in err '--link takes a rate in Mbit/s or the word veth, not "fast"'
  expect_status 2 "$HOSTS" --hosts 3 --link veth true
  expect_in err "exactly two hosts"
  expect_status 2 "$HOSTS" --hosts 3
  expect_in err "no command"
}

run_test "$@"
