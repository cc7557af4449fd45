#!/usr/bin/env bash
# Two hosts of two ranks, as network namespaces joined by a veth pair.
source "$(dirname "$0")/support.sh"
need ip unshare

# The test runs in its own namespaces, which have no route to the real network and disappear when it ends.
if [[ ${2:-} != isolated ]]; then
  isolate=(unshare --mount --net)
  ((EUID == 0)) || isolate+=(--map-root-user)
  why=$("${isolate[@]}" sh -c 'mount -t tmpfs none /run && ip netns add probe && ip link add type veth' 2>&1) ||
    skip "cannot make network namespaces here: $why"
  exec "${isolate[@]}" bash "$0" "$1" isolated
fi

make_hosts() {
  mount -t tmpfs none /run
  for host in 0 1; do ip netns add host$host; done
  ip link add wire netns host0 type veth peer name wire netns host1
  for host in 0 1; do
    ip -n host$host address add "192.0.2.$((host + 1))/24" dev wire
    ip -n host$host link set lo up
    ip -n host$host link set wire up
  done
}

on_two_hosts() {
  local rank ranks=() status=0
  for rank in 0 1 2 3; do
    RANK=$rank WORLD_SIZE=4 TROUPE_ROOT=192.0.2.1:29400 TROUPE_SECRET=test ip netns exec host$((rank / 2)) "$@" &
    ranks+=($!)
  done
  for rank in "${ranks[@]}"; do wait "$rank" || status=$?; done
  return "$status"
}

test_programs_run() {
  install_and_move
  make_hosts
  expect_programs_work on_two_hosts
}

test_uses_shm_within_a_host_and_tcp_between() {
  install_and_move
  make_hosts
  TROUPE_LOG=info expect_status 0 on_two_hosts troupe bench all_to_all -e 1K -n 1 -w 0
  for pair in 0:1:shm 2:3:shm 0:2:tcp 0:3:tcp 1:2:tcp 1:3:tcp; do
    IFS=: read -r from to transport <<<"$pair"
    expect_equal "$(sed -n "s/.*(rank $from to rank $to, .*) uses //p" err | sort -u)" "$transport"
  done
}

test_hccl_sub_communicator_spans_hosts() {
  make_hosts
  expect_status 0 "$BUILD_DIR/tests/api/hccl/hccl_communicators_test" across_hosts
}

run_test "$@"
