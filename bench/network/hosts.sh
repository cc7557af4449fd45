#!/usr/bin/env bash
# Runs a command as the ranks of a job on several hosts that are joined by slow links. The hosts are network
# namespaces, which have no route to the real network and end with the script.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

usage() {
  cat <<'USAGE'
usage: hosts.sh [FLAGS] COMMAND...

  --hosts N          this many hosts, with one rank on each (2)
  --shape A+B+...    instead, a host with A ranks, one with B, and so on
  --round-trip MS    the round trip between any two hosts (0)
  --link MBIT_PER_S  gives each host a link that sends and receives at this rate; repeat it for more links (1000)
  --link veth        joins two hosts by a plain veth pair, with no delay and no limit
  --switch PROGRAM   a built slow_switch.cpp; by default $SLOW_SWITCH, or else the script compiles it
  --time-limit S     ends the command after this many seconds (300)

Counting from 0, host H is the namespace hostH, and its link K is the device linkK with the address 10.77.K.(H+1).
Each rank gets RANK, WORLD_SIZE, TROUPE_ROOT and, unless it is set, TROUPE_SECRET. The exit status is that of the
last rank that failed, or 77 if this machine cannot make the hosts.
USAGE
}

refuse() {
  echo "hosts.sh: $1" >&2
  exit "${2:-2}"
}

arguments=("$@") sizes=(1 1) round_trip=0 links=() switch=${SLOW_SWITCH:-} time_limit=300
count='[1-9][0-9]*' decimal='[0-9]+(\.[0-9]+)?'
# check FLAG VALUE PATTERN MEANING
check() { [[ $2 =~ ^($3)$ ]] || refuse "$1 takes $4, not \"$2\""; }
while [[ ${1:-} == -* ]]; do
  value=${2:-}
  case $1 in
    --hosts)
      check "$1" "$value" '[1-9][0-9]{0,2}' "a number of hosts"
      mapfile -t sizes < <(seq "$value" | sed 's/.*/1/')
      ;;
    --shape) check "$1" "$value" "$count(\+$count)*" "numbers of ranks such as 3+2+1" && IFS=+ read -ra sizes <<<"$value" ;;
    --round-trip) check "$1" "$value" "$decimal" "milliseconds" && round_trip=$value ;;
    --link) check "$1" "$value" "$count|veth" "a rate in Mbit/s or the word veth" && links+=("$value") ;;
    --switch) check "$1" "$value" '.+' "a program" && switch=$value ;;
    --time-limit) check "$1" "$value" "$count" "seconds" && time_limit=$value ;;
    --) shift && break ;;
    -h | --help) usage && exit ;;
    *) refuse "there is no flag $1; --help lists them" ;;
  esac
  shift 2
done
(($#)) || refuse "there is no command to run; see --help"
((${#links[@]})) || links=(1000)
((${#sizes[@]} <= 254)) || refuse "there can be at most 254 hosts"
[[ " ${links[*]} " != *" veth "* || ${#sizes[@]} == 2 ]] || refuse "a veth pair joins exactly two hosts"
[[ -z $switch ]] || command -v "$switch" >/dev/null || refuse "the switch \"$switch\" is not a program"

# unshare keeps the process id, so the variable is stale for any later copy of the script that inherits it.
if [[ ${HOSTS_ISOLATED_PID:-} != "$$" ]]; then
  isolate=(unshare --mount --net)
  ((EUID == 0)) || isolate+=(--map-root-user)
  command -v ip >/dev/null || refuse "iproute2 is not installed" 77
  "${isolate[@]}" true || refuse "this user may not make namespaces" 77
  HOSTS_ISOLATED_PID=$$ exec "${isolate[@]}" "$BASH" "$0" "${arguments[@]}"
fi

scratch=$(mktemp -d)
trap 'jobs -pr | xargs -r kill 2>/dev/null || true; rm -rf "$scratch"' EXIT
mount -t tmpfs none /run || refuse "this user may not mount file systems" 77
hosts=()
for host in "${!sizes[@]}"; do
  hosts+=("host$host")
  ip netns add "host$host" || refuse "this user may not make named network namespaces" 77
  ip -n "host$host" link set lo up
done

# start_switch DEVICE RATE
start_switch() {
  if [[ -z $switch ]]; then
    switch=$scratch/slow_switch
    "${CXX:-c++}" -O2 -std=c++20 "$(dirname "$0")/slow_switch.cpp" -o "$switch"
  fi
  mkfifo "$scratch/$1"
  "$switch" "$1" "$round_trip" "$2" "${hosts[@]}" >"$scratch/$1" &
  read -r <"$scratch/$1" || refuse "this machine cannot make tun devices" 77
}

for link in "${!links[@]}"; do
  device=link$link
  if [[ ${links[link]} == veth ]]; then
    ip -n host0 link add "$device" type veth peer name "$device" netns host1 ||
      refuse "this machine cannot make veth pairs" 77
  else
    start_switch "$device" "${links[link]}"
  fi
  for host in "${!sizes[@]}"; do
    ip -n "host$host" address add "10.77.$link.$((host + 1))/24" dev "$device"
    # With large packets, the switch needs little of the processor time that the ranks are measured with.
    ip -n "host$host" link set "$device" mtu 9000 txqueuelen 10000 up
  done
done

WORLD_SIZE=$(IFS=+ && echo $(("${sizes[*]}")))
TROUPE_SECRET=${TROUPE_SECRET-$(head -c 24 /dev/urandom | base64)}
export WORLD_SIZE TROUPE_SECRET TROUPE_ROOT=10.77.0.1:29400
ranks=()
for host in "${!sizes[@]}"; do
  for _ in $(seq "${sizes[host]}"); do
    RANK=${#ranks[@]} ip netns exec "host$host" timeout --kill-after 5 "$time_limit" "$@" &
    ranks+=($!)
  done
done
status=0
for rank in "${ranks[@]}"; do wait "$rank" || status=$?; done
exit $status
