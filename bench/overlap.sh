#!/usr/bin/env bash
# Runs troupe-overlap on two ranks whose link carries RATE (2gbit) in both directions together. The link is the
# loopback of a private network namespace, which has no outside connection and ends with the script.
# usage: bench/overlap.sh [RATE]      with `troupe` and `troupe-overlap` on the PATH
set -euo pipefail

if [[ ${1:-} != isolated ]]; then
  isolate=(unshare --net)
  ((EUID == 0)) || isolate+=(--map-root-user)
  exec "${isolate[@]}" "$0" isolated "${1:-2gbit}"
fi

PATH=$PATH:/usr/sbin:/sbin
ip link set lo up
tc qdisc add dev lo root tbf rate "$2" burst 256kb latency 100ms
TROUPE_TRANSPORT=tcp troupe run -n 2 -- troupe-overlap
