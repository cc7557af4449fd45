#!/usr/bin/env bash
# Times all-reduce and broadcast between hosts whose links carry 1 Gbit/s: against the links' limit, against the
# cost model, and beside Open MPI if its mpicxx and mpirun are on the PATH. The hosts are network namespaces that
# the script creates. They have no outside connection and end with the script.
# usage: bench/slow_links.sh [SHAPE...]      with `troupe` on the PATH; by default 2+2+2+2 and 3+2+1
set -euo pipefail
export LC_ALL=C
self=$(readlink -f "$0")
bytes=$((16 * 1024 * 1024))

# mpirun calls this script with `enter`, in place of ssh, to run a command on one of the hosts.
if [[ ${1:-} == enter ]]; then
  host=host$((${2##*.} - 1))
  shift 2
  mkdir -p "/run/$host"
  TMPDIR=/run/$host exec ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
fi

if [[ ${1:-} != isolated ]]; then
  isolate=(unshare --mount --net)
  ((EUID == 0)) || isolate+=(--map-root-user)
  (($#)) || set -- 2+2+2+2 3+2+1
  printf '%-8s %-10s %9s %10s %8s %12s %9s %11s %7s  %s\n' shape collective 'limit ms' 'troupe ms' /limit \
    'predicted ms' /measured 'Open MPI ms' /troupe algorithm
  for shape; do "${isolate[@]}" "$self" isolated "$shape"; done
  exit
fi

shape=$2
IFS=+ read -ra sizes <<<"$shape"

# Both ends of each virtual link are rate-limited, so that the limit applies to sending and to receiving.
make_hosts() {
  local host limit=(root tbf rate 1gbit burst 64kb latency 100ms)
  mount -t tmpfs none /run
  ip link add switch up type bridge
  for host in "${!sizes[@]}"; do
    ip netns add "host$host"
    ip link add "port$host" up master switch type veth peer name wire netns "host$host"
    ip -n "host$host" address add "192.0.2.$((host + 1))/24" dev wire
    ip -n "host$host" link set lo up
    ip -n "host$host" link set wire up
    tc qdisc add dev "port$host" "${limit[@]}"
    tc -n "host$host" qdisc add dev wire "${limit[@]}"
  done
}

# Troupe runs with its defaults, and is not told the links' rate.
time_troupe() {
  local host local_rank rank=0 ranks=()
  for host in "${!sizes[@]}"; do
    for ((local_rank = 0; local_rank < sizes[host]; ++local_rank, ++rank)); do
      RANK=$rank WORLD_SIZE=$((shape)) TROUPE_ROOT=192.0.2.1:29400 TROUPE_SECRET=bench TROUPE_TUNING=off \
        ip netns exec "host$host" troupe bench "$1" -b $bytes -e $bytes -w 2 -n 7 --json &
      ranks+=($!)
    done
  done
  for rank in "${ranks[@]}"; do wait "$rank"; done
}

time_open_mpi() {
  local host list=
  [[ -x /run/mpi_times ]] || { echo nan && return; }
  for host in "${!sizes[@]}"; do list+=192.0.2.$((host + 1)):${sizes[host]},; done
  "$self" enter 192.0.2.1 timeout 300 mpirun --allow-run-as-root -n $((shape)) -H "${list%,}" --bind-to none \
    --mca plm_rsh_agent "'$self enter'" --mca plm_rsh_no_tree_spawn 1 --mca pml ob1 --mca btl self,sm,tcp \
    --mca btl_tcp_if_include wire --mca mpi_yield_when_idle 1 /run/mpi_times "$1" $bytes </dev/null
}

make_hosts
if command -v mpicxx >/dev/null; then
  OMPI_CXX=g++ mpicxx -O2 -std=c++20 "$(dirname "$self")/compare/mpi_times.cpp" -o /run/mpi_times
else
  echo "slow_links: there is no mpicxx on the PATH, so Open MPI is left out" >&2
fi
for collective in all_reduce broadcast; do
  result=$(time_troupe $collective)
  algorithm=$(jq -r '.results[0].algorithm' <<<"$result")
  predicted=$(troupe plan $collective --bytes $bytes --shape "$shape" --algorithm "$algorithm" \
    --set network_bandwidth=1Gbit --json | jq .predicted_us)
  peer=$(time_open_mpi $collective)
  awk -v shape="$shape" -v collective=$collective -v hosts=${#sizes[@]} -v bytes=$bytes -v algorithm="$algorithm" \
    -v own="$(jq '.results[0].time_us' <<<"$result")" -v predicted="$predicted" -v peer="$peer" 'BEGIN {
      limit = bytes * 8 / 1e3 * (collective == "all_reduce" ? 2 * (hosts - 1) / hosts : 1)
      printf "%-8s %-10s %9.1f %10.1f %8.2f %12.1f %9.2f %11.1f %7.2f  %s\n", shape, collective, limit / 1e3,
        own / 1e3, own / limit, predicted / 1e3, predicted / own, peer / 1e3, peer / own, algorithm
    }'
done
