#!/usr/bin/env bash
# Times the gateway beside ZeroMQ: one gateway against one proxy, and two against two, joined by TCP on loopback.
# The two take turns, so that background noise affects both alike, and each one's best round counts.
# usage: bench/gateway_peers.sh [SIZE...]    with `troupe` on the PATH; by default 64 64K 1M
# ROUNDS (3) and MESSAGES (as in `troupe bench gateway`) set the run's length. It needs jq and libzmq3-dev.
set -euo pipefail
export LC_ALL=C
rounds=${ROUNDS:-3}
(($#)) || set -- 64 64K 1M

refuse() {
  echo "gateway_peers: $*" >&2
  exit 2
}

[[ $rounds =~ ^[1-9][0-9]*$ ]] || refuse "ROUNDS is \"$rounds\", but must be a positive whole number"
for tool in troupe jq; do command -v $tool >/dev/null || refuse "$tool is not on the PATH"; done
pkg-config --exists libzmq || refuse "ZeroMQ is missing; install libzmq3-dev"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
read -ra zmq_flags <<<"$(pkg-config --cflags --libs libzmq)"
"${CXX:-c++}" -std=c++20 -O2 "$(dirname "$0")/zmq_time.cpp" "${zmq_flags[@]}" -o "$scratch/zmq_time"

compare() {
  local hops=$1 size=$2 flags=() ours=0 theirs=0 round result bytes messages rate
  ((hops == 1)) || flags+=(--tcp)
  [[ -z ${MESSAGES:-} ]] || flags+=(-n "$MESSAGES")
  for ((round = 0; round < rounds; ++round)); do
    result=$(troupe bench gateway -b "$size" -e "$size" --json "${flags[@]}" |
      jq -r '.results[0] | [.bytes, .messages, (.messages_s | round)] | @tsv')
    read -r bytes messages rate <<<"$result"
    ours=$((rate > ours ? rate : ours))
    rate=$("$scratch/zmq_time" "$bytes" "$messages" "$hops")
    theirs=$((rate > theirs ? rate : theirs))
  done
  printf '%4d %10d %14d %14d %7.2f\n' "$hops" "$bytes" $ours $theirs "$(jq -n "$ours / $theirs")"
}

printf '%4s %10s %14s %14s %7s\n' hops bytes 'Troupe msg/s' 'ZeroMQ msg/s' ratio
for hops in 1 2; do
  for size; do compare $hops "$size"; done
done
