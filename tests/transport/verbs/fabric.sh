#!/usr/bin/env bash
# Builds an RDMA fabric inside the guest of tests/support/guest.sh, and breaks it in the ways that real ones break.
# Two rails join two "hosts". A rank picks its host with TROUPE_VERBS_DEVICE, and uses loopback for TCP.
#
#   left0 198.51.100.1 -- switch == trunk == switch -- 198.51.100.2 right0     rail 0
#   left1 203.0.113.1  -- switch == trunk == switch -- 203.0.113.2  right1     rail 1
#
# Each of the four is a Soft-RoCE device with an active MTU of 4096, on an interface of the same name.
#
# usage: fabric.sh up | remove
#        fabric.sh port DEVICE down|up    the NIC's own link, which raises a port event
#        fabric.sh cut|mend RAIL          packets vanish in the trunk, while every port stays active
#        fabric.sh mtu RAIL BYTES         the trunk drops larger IP packets in silence; 4200 lets all through
#        fabric.sh unplug|plug DEVICE     the RDMA device disappears, or comes back; its interface stays
#
# Soft-RoCE differs from hardware in two ways that matter here. A queue pair with a retry count of 7 retries for ever,
# so a lost packet never fails it. And `unplug` blocks until every process has closed the device.
set -euo pipefail

devices=(left0 left1 right0 right1)
subnets=(198.51.100 203.0.113)
# A payload of 4096 bytes, and room for the headers of RoCE.
full_mtu=4200

usage() {
  sed -n '2,14s/^# \?//p' "$0" >&2
  exit 2
}

# The switches have a namespace of their own. The devices cannot: Soft-RoCE works in the first namespace only.
in_switches() { ip -netns switches "$@"; }

# Waits until a file holds a value. The kernel applies a change of carrier up to a second late.
await() {
  local tries
  for ((tries = 0; tries < 200; ++tries)); do
    [[ $(<"$1") != "$2" ]] || return 0
    sleep 0.05
  done
  echo "fabric.sh: $1 is still $(<"$1"), and not $2" >&2
  exit 1
}

# Waits until every port of the named bridges forwards packets, which the kernel calls state 3.
await_forwarding() {
  # shellcheck disable=SC2016  # the inner shell expands these
  ip netns exec switches bash -c "$(declare -f await)"'
    for bridge; do for port in /sys/class/net/$bridge/brif/*; do await "$port/state" 3; done; done' await "$@"
}

plug() {
  rdma link add "$1" type rxe netdev "$1"
  await "/sys/class/infiniband/$1/ports/1/state" "4: ACTIVE"
}

# Each rail has two switches because a veth tells its sender about a packet that it drops. Only a drop one hop
# further on is silent.
switch_commands() {
  local rail device
  for rail in 0 1; do
    echo "link add trunk-left$rail mtu $full_mtu type veth peer name trunk-right$rail mtu $full_mtu"
  done
  for device in "${devices[@]}"; do
    echo "link add switch-$device up type bridge mcast_snooping 0"
    echo "link set trunk-$device master switch-$device up"
    echo "link set to-$device master switch-$device up"
  done
}

up() {
  local device rail
  ip netns add switches
  for device in "${devices[@]}"; do
    echo "link add $device mtu $full_mtu type veth peer name to-$device mtu $full_mtu netns switches"
  done | ip -batch -
  switch_commands | in_switches -batch -
  for device in "${devices[@]}"; do
    # Both ends of a rail belong to one kernel, which would otherwise drop packets from its own addresses, and
    # answer ARP for any of them on any interface.
    echo 1 >"/proc/sys/net/ipv4/conf/$device/accept_local"
    echo 1 >"/proc/sys/net/ipv4/conf/$device/arp_ignore"
    # Link-local GIDs then work at once.
    echo 0 >"/proc/sys/net/ipv6/conf/$device/accept_dad"
  done
  for rail in 0 1; do
    echo "address add ${subnets[rail]}.1/24 dev left$rail"
    echo "address add ${subnets[rail]}.2/24 dev right$rail"
    printf 'link set %s up\n' "left$rail" "right$rail"
  done | ip -batch -
  await_forwarding "${devices[@]/#/switch-}"
  for device in "${devices[@]}"; do plug "$device"; done
}

remove() {
  local device
  for device in "${devices[@]}"; do
    [[ ! -e /sys/class/infiniband/$device ]] || rdma link delete "$device"
    [[ ! -e /sys/class/net/$device ]] || ip link delete "$device"
  done
  [[ ! -e /run/netns/switches ]] || ip netns delete switches
}

if [[ ! -e /run/guest/main ]]; then
  echo "fabric.sh: this changes the machine's network, so it runs only under tests/support/guest.sh" >&2
  exit 2
fi

case "$#:${1:-}" in
  1:up) up ;;
  1:remove) remove ;;
  3:port)
    [[ $3 == down || $3 == up ]] || usage
    ip link set "$2" "$3"
    [[ $3 == down ]] || await_forwarding "switch-$2"
    ;;
  2:cut) in_switches link set "trunk-left$2" nomaster ;;
  2:mend) in_switches link set "trunk-left$2" master "switch-left$2" ;;
  3:mtu) printf 'link set %s mtu %s\n' "trunk-left$2" "$3" "trunk-right$2" "$3" | in_switches -batch - ;;
  2:unplug) rdma link delete "$2" ;;
  2:plug) plug "$2" ;;
  *) usage ;;
esac
