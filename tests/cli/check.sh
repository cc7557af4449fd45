#!/usr/bin/env bash
# `troupe check`, on hosts that are network namespaces. Host H has the address 10.77.0.(H+1) on link0.
# shellcheck disable=SC2016
source "$(dirname "$0")/../support/common.sh"
PATH=$PATH:/usr/sbin:/sbin

need_hosts() {
  need jq "$@"
  "$HOSTS" true 2>err || skip "$(cat err)"
}

# Drops the packets that arrive at this host and match the arguments.
drop_input() {
  nft "add table inet faults; add chain inet faults input { type filter hook input priority 0; };
       add rule inet faults input $* drop"
}
export -f drop_input

# check_hosts STATUS SHAPE SETUP FLAG... runs the check, after each rank has run the shell code SETUP.
check_hosts() {
  expect_status "$1" "$HOSTS" --shape "$2" --time-limit 100 \
    bash -ec "$3"$'\nexec troupe check "$@"' - "${@:4}"
}

expect_json() { jq -e "$1" out >/dev/null || fail "this is not true: $1"; }

# Relative speeds depend on the machine's load, so the tests leave those findings out.
expect_findings() {
  expect_equal "$(jq -c '[.findings[] | select(.kind != "slow" and .kind != "high_latency") | [.kind, .pairs]]' out)" "$1"
}

test_one_rank_of_each_host_tests_every_pair() {
  need_hosts
  check_hosts 0 2+1+2 '((RANK != 3)) || ip link set link0 mtu 8000' --duration 0.05 --json
  expect_json '.passed and [.hosts[].rank] == [0, 2, 3] and ([.hosts[].name] | unique | length) == 3'
  expect_json '[.pairs[] | .transport == "tcp" and .latency_seconds > 0] == [true, true, true]'
  expect_json '[.pairs[].ends[] | .send_bytes_per_second > 0 and .links[0].interface == "link0"] | all'
  expect_json '[.pairs[].mtu] == [9000, 8000, 8000]'
  expect_findings '[["small_mtu",[1,2]]]'
  expect_json '(.findings[] | select(.kind == "small_mtu") | .common_host) == .hosts[2].name'
}

test_a_broken_pair_and_a_slow_link_are_reported_with_the_rest() {
  need_hosts nft tc
  check_hosts 1 1+1+1 '
    ((RANK != 1)) || drop_input ip saddr 10.77.0.3
    ((RANK != 2)) || tc qdisc add dev link0 root tbf rate 10mbit burst 20k latency 500ms' \
    --duration 0.05 --timeout 2 --min-bandwidth 15Mbit --json
  expect_json '.pairs[2].issues == [{kind: "broken", detail: "cannot connect: no answer in time"}]'
  expect_json '.pairs[1].issues[0].kind == "below_minimum" and .pairs[1].ends[1].send_bytes_per_second < 15e6 / 8'
  expect_json '[.pairs[0, 1].ends[].send_bytes_per_second > 0] | all'
}

# The link is one of rank 0's, so the reports have to cross it too.
test_a_link_that_drops_large_packets_is_reported_with_the_rest() {
  need_hosts nft
  check_hosts 1 1+1+1 '((RANK != 0)) || drop_input ip saddr 10.77.0.2 meta length gt 1500' --duration 0.05 --timeout 2
  grep -qE '^broken: .*/0 and .*/1: small messages arrive, but large ones from .*/1 to .*/0 do not' out ||
    fail "the direction is not named"
  expect_equal "$(grep -cE 'tcp +link0 +link0 +9000 .*bit/s .*bit/s' out)" 2
  expect_in out "1 broken."
}

test_one_of_two_links_that_drops_large_packets_fails_the_check() {
  need_hosts nft
  expect_status 1 "$HOSTS" --link 100 --link 100 bash -ec '
    ((RANK != 1)) || drop_input iifname link1 meta length gt 1500
    exec troupe check --duration 0.2 --timeout 30 --json'
  expect_json '.pairs[0].issues[0].kind | . == "stalled" or . == "link_down"'
}

test_a_host_that_only_reaches_the_root_is_left_out() {
  need_hosts nft
  check_hosts 1 1+1+1 '((RANK != 1)) || drop_input tcp sport != 29400' --duration 0.05 --timeout 2 --json
  expect_json '[.hosts[].error != null] == [false, true, false] and .hosts[1].name == "10.77.0.2"'
  expect_json '(.pairs | length) == 1 and .pairs[0].ends[1].send_bytes_per_second > 0'
}

# Rank 1 is killed once its link has carried more than the joins need, so its first test is under way.
test_a_host_that_dies_leaves_the_others_to_finish() {
  need_hosts
  check_hosts 137 1+1+1 '
    if ((RANK == 1)); then
      for _ in {1..6000}; do
        (($(</sys/class/net/link0/statistics/rx_bytes) < 100000)) || { kill -KILL $$ && break; }
        sleep 0.01
      done &
    fi' --duration 0.3 --json
  expect_json '(.passed | not) and [.hosts[].error != null] == [false, true, false]'
  expect_json '.hosts[2].name as $last | any(.pairs[].ends[1]; .host == $last and .send_bytes_per_second > 0)'
}

test_one_host_has_nothing_to_test() {
  expect_status 0 troupe check
  expect_in out "The job has one host"
  expect_status 0 troupe run -n 3 -- troupe check
  expect_equal "$(grep -c "The job has one host" out)" 1
}

test_bad_flags_are_refused() {
  expect_refusal "--timeout may be at most an hour" check --timeout never
  expect_refusal "--duration" check --duration 0
  expect_refusal "--min-bandwidth takes" check --min-bandwidth fast
}

run_test "$@"
